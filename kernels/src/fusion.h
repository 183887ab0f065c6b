#pragma once

#include <optional>

#include "plumb/core/device.h"
#include "plumb/core/flow.h"

namespace plumb {

/// The steps that products, norms, pools and dropout apply as they store their results: an add, a ReLU and a
/// ReLU's gradient, in this order and each optional.
struct FixedEpilogue {
  static constexpr int absent = -1;

  /// Nothing if the node's epilogue has other steps.
  static std::optional<FixedEpilogue> of(const Node& node);

  /// These two give null for an operand that is absent.
  template <class T = void>
  T* addend_in(const Operands& at) const {
    return addend != absent ? at.in<T>(addend) : nullptr;
  }
  template <class T = void>
  T* relu_output_in(const Operands& at) const {
    return relu_output != absent ? at.in<T>(relu_output) : nullptr;
  }
  int operand_count() const { return (addend != absent ? 1 : 0) + (relu_output != absent ? 1 : 0); }

  /// The places among the node's inputs of what is added, and of the result of the ReLU whose gradient it is.
  /// Both have the type of output 0, and lie as it does.
  int addend = absent;
  bool relu = false;
  int relu_output = absent;
};

/// Target::fuses() for the tuned CPU path and for a GPU.
bool takes_epilogue(const Node& node);

/// A step as a kernel runs it.
struct ChainStep {
  static constexpr int8_t unused = -2;

  /// A Function's index.
  uint8_t function;
  /// Places among the inputs, EpilogueStep::result or `unused`.
  int8_t operands[3];
};
std::vector<ChainStep> chain_of(const Epilogue& steps);

}  // namespace plumb
