#pragma once

#include <functional>

#include "cpu/common/conversions.h"
#include "cpu/common/map.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// For an ops::Elementwise and its epilogue. It takes every step on one block, which stays in the first
/// cache, before it goes on to the next. Given conversions, it takes bfloat16 as it is stored.
Kernel chain_kernel(const Node& node, ThreadPool& pool, MapOf map_of, const Conversions& conversions = {});

/// Takes some steps on `values`, on the calling thread. Those and the `results`, which may be the same, stand
/// for positions [begin, end) of output 0.
using InnerChain =
    std::function<void(const Operands& at, int64_t begin, int64_t end, const float* values, float* results)>;
/// Among the steps' operands, input 0 stands for `values`. So does the first step's
/// EpilogueStep::result.
InnerChain inner_chain(const Node& node, Epilogue steps, MapOf map_of, const Conversions& conversions);

}  // namespace plumb::cpu
