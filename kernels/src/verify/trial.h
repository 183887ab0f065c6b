#pragma once

#include "verify/cases.h"

namespace plumb::verify {

/// A case with values for its inputs.
class Trial {
 public:
  /// Draws again until no ReLU or max pool is so near a kink that rounding, or a small step, could cross it.
  Trial(const Case& row, DType dtype);

  /// What to call a step with. State is left undefined, since the functions below hold it themselves.
  const Tensors& arguments() const { return arguments_; }
  const std::vector<size_t>& variables() const { return variables_; }
  const Tensors& state() const { return state_; }
  /// Puts the state back as it was drawn.
  void reset() const;

  /// These refer to the trial, which must outlive them.
  StepFunction forward() const;
  /// The results, then the gradient by each variable of the sum of result i times probe(i).
  StepFunction forward_and_backward() const;
  Graph graph_of(const StepFunction& function, Precision precision = Precision::fp32) const;

  /// A fixed random tensor, so that each value of a result gets a gradient of its own.
  static Tensor probe(size_t index, const TensorType& type);

 private:
  void draw(uint64_t seed, DType dtype);
  bool is_near_a_kink() const;

  const Case& row_;
  Tensors arguments_, state_, drawn_state_;
  std::vector<size_t> variables_;
};

}  // namespace plumb::verify
