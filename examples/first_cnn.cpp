// Trains a small CNN to tell a horizontal line from a vertical one in a noisy image.

#include <cstdio>
#include <utility>

#include "plumb/core/compile.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"
#include "plumb/optim/optimizer.h"

using namespace plumb;

constexpr int64_t side = 12;

std::pair<Tensor, Tensor> make_batch(int64_t rows, Random& random) {
  std::vector<float> pixels = random_normal({rows, side, side}, 0.3, random).to_vector();
  std::vector<int64_t> labels(rows);
  for (int64_t row = 0; row < rows; ++row) {
    labels[row] = random.below(2);
    const int64_t line = random.below(side);
    for (int64_t along = 0; along < side; ++along) {
      const auto [y, x] = labels[row] == 0 ? std::pair(line, along) : std::pair(along, line);
      pixels[(row * side + y) * side + x] += 1;
    }
  }
  return {Tensor::from({rows, 1, side, side}, pixels), Tensor::from({rows}, labels)};
}

int main() {
  const Sequential model(Conv2d(1, 8, {.kernel = 3, .padding = 1}), ReLU(), MaxPool2d(2), Flatten(),
                         Dropout(0.1), Linear(8 * 6 * 6, 2));
  const Adam adam(model.parameters(), {.lr = 1e-2});

  // Traced at the first call, and replayed from then on.
  auto step = compile(cpu_device(), [&](const Tensor& images, const Tensor& labels) {
    Tensor loss = cross_entropy(model(images, Mode::train), labels);
    adam.minimize(loss);
    return loss;
  });

  Random random(1);
  for (int i = 1; i <= 200; ++i) {
    const auto [images, labels] = make_batch(64, random);
    const Tensor loss = step(images, labels);
    if (i % 50 == 0) std::printf("step %3d: loss %.4f\n", i, loss.item());
  }

  // Outside compile(), ops run at once.
  const auto [images, labels] = make_batch(1000, random);
  const double loss = cross_entropy(model(images, Mode::eval), labels).item();
  std::printf("loss on new images: %.4f\n", loss);
  return loss < 0.1 ? 0 : 1;
}
