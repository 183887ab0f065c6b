#include "narx.h"

#include <algorithm>

#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"
#include "plumb/optim/optimizer.h"

namespace plumb {
namespace {

Sequential make_network() {
  constexpr int64_t hidden = 8;
  // A stream of its own, so that the user's draws are what they would be without it.
  Random random(0);
  const Linear first(Narx::input_count, hidden, {}, Init::pytorch, random);
  const Linear last(hidden, 1, {}, Init::pytorch, random);
  for (const Tensor& parameter : last.parameters()) parameter.copy_from(Tensor::zeros(parameter.shape()));
  return Sequential(first, Tanh(), last);
}

}  // namespace

Narx::Narx() : Narx(cpu_device({.threads = 1})) {}

Narx::Narx(const std::shared_ptr<Device>& device)
    : network_(make_network()),
      train_(device,
             [network = network_, adam = Adam(network_.parameters(), {.lr = 0.01})](const Tensor& inputs,
                                                                                    const Tensor& targets) {
               // Absolute errors, since a step that was held up once says little of the next.
               adam.minimize(l1_loss(network(inputs, Mode::train), targets));
             }),
      forward_(device, [network = network_](const Tensor& inputs) { return network(inputs, Mode::eval); }) {}

void Narx::learn(const Inputs& inputs, float target) {
  const int64_t row = examples_++ % remembered;
  std::ranges::copy(inputs, &inputs_.data()[row * input_count]);
  targets_.data()[row] = target;
  train_(inputs_, targets_);
}

float Narx::predict(const Inputs& inputs) {
  std::ranges::copy(inputs, query_.data().begin());
  return forward_(query_).data()[0];
}

}  // namespace plumb
