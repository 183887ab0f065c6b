#include "cuda/code/prelude.cuh"
#include "cuda/code/update.h"

namespace plumb::cuda {
namespace {

using Row = TensorTable::Row;

/// Calls work.on<width>(row, index) for this thread's values: in fours, and singly at the end of a tensor.
template <class Work>
__device__ void for_own_values(const TensorTable& table, Work& work) {
  int low = 0;
  for (int high = table.size; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (table.rows[middle].first_block <= blockIdx.x) {
      low = middle;
    } else {
      high = middle;
    }
  }
  const Row& row = table.rows[low];
  const int64_t begin = (blockIdx.x - row.first_block) * TensorTable::block_values;
  const int64_t end =
      row.count - begin < TensorTable::block_values ? row.count : begin + TensorTable::block_values;
  for (int64_t i = begin + threadIdx.x * 4; i + 4 <= end; i += blockDim.x * 4) work.template on<4>(row, i);
  if (const int64_t i = end - end % 4 + threadIdx.x; i < end) work.template on<1>(row, i);
}

struct Convert {
  template <int width>
  __device__ void on(const Row& row, int64_t index) const {
    store(row.target, index, load<width>(row.source, index));
  }
};

struct AddSquares {
  template <int width>
  __device__ void on(const Row& row, int64_t index) {
    const Floats<width> values = load<width>(row.source, index);
#pragma unroll
    for (int lane = 0; lane < width; ++lane) sum += values[lane] * values[lane];
  }

  float sum = 0;
};

__device__ float blended(const Blend& blend, float average, float value) {
  return blend.keep * average + blend.take * value;
}

// Each of these returns the function that gives a weight's new value at this step, and updates its slots.

__device__ auto stepper(const AdamConstants& rule, float step, float rate) {
  // 1 - beta^step, which in float32 would cancel if written so.
  const float step_size = rate / -expm1f(step * rule.log_beta1);
  const float correction = 1 / sqrtf(-expm1f(step * rule.log_beta2));
  const float shrink = 1 - rate * rule.decoupled_decay;
  return [=](float weight, float gradient, float& first, float& second, float& largest) {
    first = blended(rule.first, first, gradient);
    second = blended(rule.second, second, gradient * gradient);
    largest = rule.amsgrad && largest > second ? largest : second;
    return weight * shrink - step_size * first / (sqrtf(largest) * correction + rule.eps);
  };
}

__device__ auto stepper(const SgdConstants& rule, float step, float rate) {
  const bool starts_afresh = step == 1 || rule.velocity.keep == 0;
  return [=](float weight, float gradient, float& velocity, float& /*unused*/, float& /*unused*/) {
    velocity = starts_afresh ? gradient : blended(rule.velocity, velocity, gradient);
    return weight - rate * (rule.nesterov ? gradient + rule.velocity.keep * velocity : velocity);
  };
}

__device__ auto stepper(const RmsPropConstants& rule, float /*step*/, float rate) {
  return [=](float weight, float gradient, float& square, float& velocity, float& mean) {
    square = blended(rule.average, square, gradient * gradient);
    if (rule.centered) mean = blended(rule.average, mean, gradient);
    velocity = rule.momentum * velocity + gradient / (sqrtf(square - mean * mean) + rule.eps);
    return weight - rate * velocity;
  };
}

template <class Stepper>
struct MoveWeights {
  template <int width>
  __device__ void on(const Row& row, int64_t index) const {
    const Floats<width> gradients = load<width>(row.source, index);
    Floats<width> weights = load<width>(row.target, index);
    // A slot that the rule goes without reads as zeros.
    Floats<width> slots[3]{};
#pragma unroll
    for (int slot = 0; slot < 3; ++slot) {
      if (at.slots[slot] != nullptr)
        slots[slot] = pack_at<float, width>(at.slots[slot], row.slot_begin + index);
    }
#pragma unroll
    for (int lane = 0; lane < width; ++lane) {
      const float gradient = scale * gradients[lane] + (at.decay != 0 ? at.decay * weights[lane] : 0);
      weights[lane] = step(weights[lane], gradient, slots[0][lane], slots[1][lane], slots[2][lane]);
    }
    store(row.target, index, weights);
    store_if_read({row.copy, at.copy_type}, index, weights);
#pragma unroll
    for (int slot = 0; slot < 3; ++slot) {
      if (at.slots[slot] != nullptr)
        store({at.slots[slot], DType::float32}, row.slot_begin + index, slots[slot]);
    }
  }

  const UpdateOperands& at;
  float scale;
  Stepper step;
};

struct CopyWeights {
  template <int width>
  __device__ void on(const Row& row, int64_t index) const {
    if (row.copy != nullptr) store({row.copy, type}, index, load<width>(row.target, index));
  }

  DType type;
};

template <class Constants>
__device__ void update(const UpdateArguments<Constants>& args) {
  const UpdateOperands& at = args.operands;
  if (at.skip != nullptr && *at.skip != 0) {
    const CopyWeights work{at.copy_type};
    for_own_values(args.table, work);
    return;
  }
  auto step = stepper(args.rule, static_cast<float>(*at.steps), *at.rate);
  const MoveWeights<decltype(step)> work{at, at.scale != nullptr ? *at.scale : 1, step};
  for_own_values(args.table, work);
}

}  // namespace

PLUMB_RESIDENT_KERNEL(cast_tensors, TensorTable, 256, 4) {
  const Convert work{};
  for_own_values(args, work);
}

PLUMB_KERNEL(sum_squares, SquareSumArguments, 256) {
  AddSquares work;
  for_own_values(args.table, work);
  const float sum = block_sum(work.sum);
  if (threadIdx.x == 0) args.sums[blockIdx.x] = sum;
}

PLUMB_KERNEL(root_of_sum, RootSumArguments, 256) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < args.count; i += blockDim.x) sum += args.sums[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *args.root = static_cast<float>(sqrt(sum));
}

PLUMB_RESIDENT_KERNEL(adam_update, UpdateArguments<AdamConstants>, 256, 4) { update(args); }
PLUMB_RESIDENT_KERNEL(sgd_update, UpdateArguments<SgdConstants>, 256, 4) { update(args); }
PLUMB_RESIDENT_KERNEL(rmsprop_update, UpdateArguments<RmsPropConstants>, 256, 4) { update(args); }

}  // namespace plumb::cuda
