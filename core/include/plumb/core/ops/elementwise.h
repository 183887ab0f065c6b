#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// The facts of an elementwise function. They are given in elementwise_definitions.h.
struct Function {
  enum Result : uint8_t {
    /// Of the operands' common type, but float32 for masks.
    number,
    /// A mask too, if they all are.
    any_type,
    mask,
  };
  /// A bit for each.
  enum Operands : uint8_t { no_operand = 0, first = 1, second = 2, both = 3, later = 6 };

  /// Throws InputError if there is none.
  static const Function& named(std::string_view name);
  /// What a check of kernels draws for an operand.
  InputRule rule_for(int operand, DType dtype) const;

  const char* name;
  Result result = number;
  Rounding::Kind rounding = Rounding::promote;
  /// Those in which it jumps or has a pole. A chain is not fused through them, since a right kernel could
  /// then be far from the reference.
  Operands steep = no_operand;
  /// Those that a check must keep above 0.
  Operands positive = no_operand;

  // These follow from its definition.
  int index = 0;
  int arity = 0;
  bool takes_integers = false;
};

/// (up to three operands, of any types, which broadcast) -> y
///
/// A chain of these is one node, with all but the first in its epilogue. The reference holds integers as
/// doubles, so it is exact up to 2^53; kernels are exact in all 64 bits.
struct Elementwise {
  /// For a whole chain.
  static constexpr int most_inputs = 8, most_steps = 8;

  /// A Function's name.
  std::string_view function;
  /// The operands are converted to this, which is the result's type too unless that is a mask.
  DType type = DType::float32;
  /// If positive, the operand is int64 classes that must be below this.
  int64_t classes = 0;

  /// Otherwise it computes with floating-point numbers, as it does on masks.
  bool is_integer() const { return !is_floating(type) && type != DType::boolean; }

  static constexpr std::string_view name = "elementwise";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const { return std::string(function); }
  Rounding rounding() const { return Function::named(function).rounding; }
  static Layout layout() { return Layout::strided; }
  InputRule input(int index, const Types& in) const;
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (x) -> y: sums over the axes along which `shape` broadcasts to x's.
struct SumTo {
  Shape shape;

  static constexpr std::string_view name = "sum_to";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::widen; }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
