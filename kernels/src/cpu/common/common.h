#pragma once

#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// A float32 sum drifts over more terms than this.
constexpr int64_t most_float_terms = 256;

/// An AvgPool of more terms, which both paths leave to common_kernel().
bool is_wide_average(const Op& op);

/// Plain loops for what neither path needs to do its own way: every op of movement.h and embedding.h,
/// SumTo with any broadcasting, DrawKey, BeginStep, MeanSquaredError and a wide AvgPool. They apply no
/// epilogue. The sums and that average take bfloat16 terms too.
std::optional<Kernel> common_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu
