#include "cuda/code/common_functions.h"
#include "cuda/code/functions.cuh"

namespace plumb::cuda {
namespace {

using Values = Floats<FunctionArguments::width>;

/// A list for define_functions() that applies one of them. The compiler drops the others.
template <size_t length>
struct ApplyNamed {
  template <class Value, class... Gradient>
  PLUMB_ELEMENTWISE void exact(const ops::Function& facts, Value value, Gradient... /*unused*/) {
    if (!is_named(facts.name)) return;
    y = each<FunctionArguments::width>(
        [&](int lane) { return ops::evaluate<GpuMath>(value, a[lane], b[lane], 0.0F); });
  }
  template <class Value, class Gradient>
  PLUMB_ELEMENTWISE void real(const ops::Function& facts, Value value, Gradient /*unused*/) {
    exact(facts, value);
  }

  PLUMB_ELEMENTWISE bool is_named(const char* other) const {
#pragma unroll
    for (size_t i = 0; i < length; ++i) {
      if (other[i] != name[i]) return false;
    }
    return true;
  }

  const char (&name)[length];
  Values a, b, y;
};

template <size_t length>
PLUMB_ELEMENTWISE void apply_named(const char (&name)[length], const FunctionArguments& args) {
  constexpr int width = FunctionArguments::width;
  const int64_t first = thread_in_grid() * width;
  if (first >= args.count) return;
  Fetched<width> a;
  Fetched<width> b{};
  with_fixed_type(args.a, [&](const Buffer& typed) { a = fetch<width>(typed, first); });
  if (args.b.data != nullptr)
    with_fixed_type(args.b, [&](const Buffer& typed) { b = fetch<width>(typed, first); });
  ApplyNamed<length> list{name, widen(args.a, a), widen(args.b, b), {}};
  ops::define_functions(list);
  store(args.y, first, list.y);
}

}  // namespace

// clang-format off
#define PLUMB_COMMON_FUNCTIONS(X) \
  X(add) X(multiply) X(relu) X(relu_grad) X(gelu) X(gelu_grad) X(gelu_tanh) X(gelu_tanh_grad) X(silu) \
  X(silu_grad) X(hardswish) X(hardswish_grad)
// clang-format on

#define PLUMB_FUNCTION_KERNEL(function) \
  PLUMB_RESIDENT_KERNEL(map_##function, FunctionArguments, 256, 6) { apply_named(#function, args); }
PLUMB_COMMON_FUNCTIONS(PLUMB_FUNCTION_KERNEL)

#define PLUMB_FUNCTION_ROW(function) {#function, &map_##function},
const CommonFunction function_table[]{PLUMB_COMMON_FUNCTIONS(PLUMB_FUNCTION_ROW)};
const std::span<const CommonFunction> common_functions{function_table};

}  // namespace plumb::cuda
