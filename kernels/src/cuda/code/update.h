#pragma once

#include "cuda/code/operands.h"

// Kernels over many tensors at once. They find the tensors in a table among their arguments.

namespace plumb::cuda {

struct TensorTable {
  static constexpr int capacity = 60;
  /// A block works on this many values of one tensor.
  static constexpr int block_values = 2048;

  struct Row {
    /// A cast's operand and result, or a gradient and its weight.
    Buffer source, target;
    /// Optional: where a weight goes in 16 bits too.
    void* copy;
    int64_t count;
    /// Where a weight's share of the optimiser's slots starts.
    int64_t slot_begin;
    int64_t first_block;
  };
  Row rows[capacity];
  int size;
};
extern const Entry<TensorTable> cast_tensors;

struct SquareSumArguments {
  TensorTable table;
  /// One for each block.
  float* sums;
};
extern const Entry<SquareSumArguments> sum_squares;

struct RootSumArguments {
  const float* sums;
  int64_t count;
  float* root;
};
/// Takes one block.
extern const Entry<RootSumArguments> root_of_sum;

/// average = keep * average + take * value. `take` is worked out in double, since `keep` is close to 1.
struct Blend {
  float keep, take;
};

struct AdamConstants {
  Blend first, second;
  float log_beta1, log_beta2, eps, decoupled_decay;
  bool amsgrad;
};
struct SgdConstants {
  Blend velocity;
  bool nesterov;
};
struct RmsPropConstants {
  Blend average;
  float eps, momentum;
  bool centered;
};

/// As in ops::Update, with null for what is left out.
struct UpdateOperands {
  const int64_t* steps;
  const float* rate;
  const float* scale;
  const int32_t* skip;
  float* slots[3];
  /// The share of the weight that joins the gradient.
  float decay;
  DType copy_type;
};

template <class Constants>
struct UpdateArguments {
  TensorTable table;
  UpdateOperands operands;
  Constants rule;
};
static_assert(sizeof(UpdateArguments<AdamConstants>) <= 4096, "the limit on a kernel's arguments");
extern const Entry<UpdateArguments<AdamConstants>> adam_update;
extern const Entry<UpdateArguments<SgdConstants>> sgd_update;
extern const Entry<UpdateArguments<RmsPropConstants>> rmsprop_update;

}  // namespace plumb::cuda
