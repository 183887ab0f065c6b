#include "cpu/tuned/tuned_device.h"

#include "cpu/cpu_device.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/rewrites.h"
#include "fused_ops.h"
#include "fusion.h"

namespace plumb::cpu {
namespace {

class TunedDevice final : public CpuDevice {
 public:
  TunedDevice(int threads, const simd::Routines& routines) : CpuDevice(threads), routines_(routines) {}

  bool fuses(const Node& node) const override {
    if (node.op.is<ops::ChainedBatchNormGrad>()) return FixedEpilogue::of(node).has_value();
    const bool is_short = std::ssize(node.inputs) - node.own_inputs() <= ops::Elementwise::most_inputs &&
                          node.epilogue.size() < ops::Elementwise::most_steps;
    return takes_epilogue(node) || (node.op.is<ops::BatchNorm>() && is_short);
  }
  Graph rewrite(Graph graph) const override { return tuned::rewrite(std::move(graph), *this); }

 private:
  std::string path_description() const override {
    return std::string("tuned kernels (") + routines_.name + ")";
  }

  std::vector<Kernel> path_candidates(const Node& node, ThreadPool& pool) const override {
    for (const auto family :
         {tuned::matmul_kernels, tuned::attention_kernels, tuned::convolution_kernels, tuned::pooling_kernels,
          tuned::normalization_kernels, tuned::recurrent_kernels, tuned::elementwise_kernels,
          tuned::softmax_kernels, tuned::loss_kernels, tuned::update_kernels}) {
      if (std::vector<Kernel> kernels = family(node, {pool, routines_}); !kernels.empty()) return kernels;
    }
    return {};
  }

  const simd::Routines& routines_;
};

}  // namespace

std::shared_ptr<Device> tuned_device(int threads, const simd::Routines& routines) {
  return std::make_shared<TunedDevice>(threads, routines);
}

}  // namespace plumb::cpu
