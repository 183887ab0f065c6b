#include "cpu/tuned/tuned_device.h"

#include "cpu/attention.h"
#include "cpu/common/common.h"
#include "cpu/cpu_device.h"
#include "cpu/tuned/convolution.h"
#include "cpu/tuned/gemm_pairs.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/rewrites.h"
#include "fused_ops.h"
#include "fusion.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/loss.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/recurrent.h"

namespace plumb::cpu {
namespace {

/// An update in a mixed precision, whose weights are float32.
bool has_only_narrow_gradients(const Node& node) {
  if (!node.op.is<ops::Update, ops::UpdateOfSome>()) return false;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const bool is_gradient =
        input > ops::Update::first_weight && (input - ops::Update::first_weight) % 2 == 1;
    if (is_half(node.inputs[input].dtype) && !is_gradient) return false;
  }
  return true;
}

/// What the op's kernels take in bfloat16. A convolution's depends on its method.
NarrowOperands narrow_operands_of(const Node& node, const tuned::Context& context) {
  using namespace ops;
  const auto alike = [&](const NarrowOperands& operands) { return operands.if_alike(node); };
  if (node.op.is<MatMul, BatchedMatMul>() && context.pairs != nullptr) return alike({{0, 1}, {0}});
  if (node.op.is<BatchNormGrad>()) return alike({{0, 1}, {0}});
  if (node.op.is<SumOfProducts, PooledConv2dGradWeight>()) return alike({{0, 1}, {}});
  if (node.op.is<SumTo>() || is_wide_average(node.op)) return {{0}, {}};
  if (node.op.is<MaxPool, AvgPool, MaxPoolGrad, AvgPoolGrad, Dropout, PooledConv2d>())
    return alike({{0}, {0}});
  if (node.op.is<Attention, AttentionGrad>()) return narrow_operands_of_attention(node);
  if (node.op.is<LayerNorm, RmsNorm, Rotary>()) return {{0}, {0}};
  if (node.op.is<LayerNormGrad, RmsNormGrad>()) return {{0, 1}, {0}};
  if (node.op.is<CrossEntropy>()) return node.outputs[1].unread ? NarrowOperands{{0}, {}} : alike({{0}, {1}});
  if (node.op.is<Recurrent>()) return alike({{Recurrence::x}, {0}});
  if (node.op.is<RecurrentGrad>()) return alike({{Recurrence::x, Recurrence::d_sequence}, {Recurrence::x}});
  const auto is_narrow = [](const Value& value) { return value.dtype == DType::bfloat16; };
  // A chain reads each of its operands in any type.
  if (node.op.is<BatchNorm>() && is_narrow(node.inputs[0]) && is_narrow(node.outputs[0])) return {{0}, {0}};
  if (node.op.is<ChainedBatchNormGrad>() && is_narrow(node.inputs[1]) && is_narrow(node.outputs[0])) {
    NarrowOperands narrow{{1}, {0}};
    for (int input = ChainedBatchNormGrad::first_operand; input < node.own_inputs(); ++input)
      narrow.inputs.push_back(input);
    return narrow;
  }
  return {};
}

class TunedDevice final : public CpuDevice {
 public:
  TunedDevice(int threads, const simd::Routines& routines, const simd::PairRoutines* pairs)
      : CpuDevice(threads, routines.conversions), routines_(routines), offered_pairs_(pairs) {}

  bool emulates(Precision precision) const override {
    return activation_type(precision) == DType::bfloat16 ? pairs() == nullptr : precision != Precision::fp32;
  }

  std::vector<std::string> notices() const override {
    if (!are_pairs_wrong_) return {};
    return {std::string("the ") + offered_pairs_->name +
            " kernels gave a wrong product, so bfloat16 is emulated"};
  }

  bool fuses(const Node& node) const override {
    if (node.op.is<ops::ChainedBatchNormGrad, ops::LayerNormGrad, ops::RmsNormGrad>())
      return FixedEpilogue::of(node).has_value();
    if (const auto* op = ops::PooledConvolution::of(node.op)) {
      // TF32's roundings would change the winners.
      return node.epilogue.empty() && !node.tf32 && tuned::suits_pooling(op->geometry);
    }
    const bool is_short = std::ssize(node.inputs) - node.own_inputs() <= ops::Elementwise::most_inputs &&
                          node.epilogue.size() < ops::Elementwise::most_steps;
    return takes_epilogue(node) || (node.op.is<ops::BatchNorm>() && is_short);
  }
  Graph rewrite(Graph graph) const override { return tuned::rewrite(std::move(graph), *this); }

 private:
  std::string path_description() const override {
    return std::string("tuned kernels (") + routines_.name + ")";
  }

  /// They are checked at their first use.
  const simd::PairRoutines* pairs() const {
    if (offered_pairs_ == nullptr) return nullptr;
    std::call_once(checked_, [this] {
      are_pairs_wrong_ = !tuned::are_pairs_right({pool(), routines_, offered_pairs_});
    });
    return are_pairs_wrong_ ? nullptr : offered_pairs_;
  }

  tuned::Context context_for(const Node& stored, ThreadPool& pool) const {
    const bool has_bfloat_factors = stored.flops() > 0 && stored.inputs[0].dtype == DType::bfloat16;
    return {pool, routines_, has_bfloat_factors ? pairs() : nullptr};
  }

  std::vector<Kernel> narrow_candidates(const Node& node, ThreadPool& pool) const override {
    if (node.tf32 || node.uses(DType::float16)) return {};
    const tuned::Context context = context_for(node, pool);
    if (node.op.is<ops::Elementwise>()) return tuned::elementwise_kernels(node, context);
    if (has_only_narrow_gradients(node)) return tuned::update_kernels(node, context);
    std::vector<Kernel> kernels = tuned::convolution_kernels(node, context);
    if (!kernels.empty()) return kernels;
    const Node taken = in_float32(node, narrow_operands_of(node, context));
    if (!needs_emulation(taken)) return {};
    for (const Kernel& kernel : candidates_as_taken(taken, node))
      kernels.push_back(emulated(node, taken, kernel, pool, routines_.conversions));
    return kernels;
  }

  std::vector<Kernel> path_candidates(const Node& node, const Node& stored, ThreadPool& pool) const override {
    for (const auto family :
         {tuned::matmul_kernels, tuned::attention_kernels, tuned::rotary_kernels, tuned::convolution_kernels,
          tuned::pooled_convolution_kernels, tuned::pooling_kernels, tuned::batch_norm_kernels,
          tuned::layer_norm_kernels, tuned::recurrent_kernels, tuned::elementwise_kernels,
          tuned::softmax_kernels, tuned::loss_kernels, tuned::update_kernels}) {
      if (std::vector<Kernel> kernels = family(node, context_for(stored, pool)); !kernels.empty())
        return kernels;
    }
    return {};
  }

  const simd::Routines& routines_;
  const simd::PairRoutines* offered_pairs_;
  mutable std::once_flag checked_;
  mutable std::atomic<bool> are_pairs_wrong_ = false;
};

}  // namespace

std::shared_ptr<Device> tuned_device(int threads, const simd::Routines& routines,
                                     const simd::PairRoutines* pairs) {
  return std::make_shared<TunedDevice>(threads, routines,
                                       pairs != nullptr && pairs->lanes == routines.lanes ? pairs : nullptr);
}

}  // namespace plumb::cpu
