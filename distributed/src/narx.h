#pragma once

#include <array>

#include "plumb/core/compile.h"
#include "plumb/layers/containers.h"

namespace plumb {

/// A small network from a series' recent values and outside signals to its coming value, trained as the
/// examples arrive. Until it has learnt anything, it says 0.
class Narx {
 public:
  static constexpr int64_t input_count = 8;
  using Inputs = std::array<float, input_count>;

  Narx();

  /// One step on the latest examples, this one among them.
  void learn(const Inputs& inputs, float target);
  float predict(const Inputs& inputs);

 private:
  static constexpr int64_t remembered = 64;

  explicit Narx(const std::shared_ptr<Device>& device);

  Sequential network_;
  Compiled<void, Tensor, Tensor> train_;
  Compiled<Tensor, Tensor> forward_;
  Tensor inputs_ = Tensor::zeros({remembered, input_count});
  Tensor targets_ = Tensor::zeros({remembered, 1});
  Tensor query_ = Tensor::zeros({1, input_count});
  int64_t examples_ = 0;
};

}  // namespace plumb
