#include "cuda/on_double.h"
#include "plumb/core/attention.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/attention.h"

namespace plumb::test {
namespace {

using namespace ::testing;

class GpuAttention : public OnDouble {
 protected:
  /// Plans causal attention with grouped heads, and returns the candidates of its two nodes.
  static std::vector<std::string> candidates_for(Precision precision, int64_t batch, int64_t tokens,
                                                 const std::shared_ptr<Device>& device = cuda_device()) {
    auto step = compile(
        device,
        [&](const Tensor& x) {
          const Tensor heads = transpose(reshape(x, {batch, tokens, 8, 8}), 1, 2);
          const Tensors parts{slice(heads, 1, 0, 6), slice(heads, 1, 6, 7), slice(heads, 1, 7, 8)};
          const Tensor y = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
          return gradients(sum(square(reshape(transpose(y, 1, 2), {batch, tokens, 48}))), parts);
        },
        {.precision = precision});
    std::vector<std::string> names;
    for (const Node& node : step.plan(Tensors{Tensor::zeros({batch, tokens, 64})}).graph.nodes) {
      if (!node.op.is<ops::Attention, ops::AttentionGrad>()) continue;
      for (const Kernel& kernel : device->candidates(node)) names.push_back(kernel.name);
    }
    EXPECT_THAT(device->notices(), IsEmpty());
    return names;
  }
};

TEST_F(GpuAttention, CudnnIsACandidateIn16BitsAlone) {
  EXPECT_THAT(candidates_for(Precision::mixed_bf16, 2, 9),
              ElementsAre("cudnn attention", "mma attention", "tiled attention", "cudnn attention",
                          "mma attention", "tiled attention"));
  EXPECT_THAT(candidates_for(Precision::fp32, 2, 9),
              ElementsAre("mma attention", "tiled attention", "mma attention", "tiled attention"));
}

TEST_F(GpuAttention, ALargeNodeIsCheckedOnASmallOne) {
  EXPECT_THAT(candidates_for(Precision::mixed_fp16, 3, 515, cuda_device({.kernels = Kernels::library})),
              SizeIs(6));
}

TEST_F(GpuAttention, EachSizeHasItsOwnChoice) {
  const std::shared_ptr<Device> device = cuda_device();
  for (const int64_t batch : {3, 4}) candidates_for(Precision::mixed_bf16, batch, 9, device);
  EXPECT_THAT(kernel_choices(*device), Contains(Key(StartsWith("attention_grad"))).Times(2));
}

}  // namespace
}  // namespace plumb::test
