#include "cuda/on_double.h"
#include "plumb/core/compile.h"
#include "verify/case_check.h"

// What happens when cuBLASLt or cuDNN offers less than usual.

namespace plumb::test {
namespace {

using namespace ::testing;

class FewAlgorithms : public OnDouble {
 protected:
  const verify::Case dense_{
      "dense", {verify::normal({6, 8}), verify::weights({8, 8}), verify::normal({8})}, [](const Tensors& in) {
        return Tensors{relu(linear(in[0], in[1], in[2]) + in[0])};
      }};
};

TEST_F(FewAlgorithms, OurKernelAddsABiasThatCublasWillNot) {
  static bool has_bias = false;
  static int refusals = 0;
  cuda::Libraries& table = gpu::machine().libraries;
  table.cublasLtMatmulDescSetAttribute = [](auto operation, auto name, const void* value, size_t bytes) {
    has_bias = name == CUBLASLT_MATMUL_DESC_BIAS_POINTER;
    return intact.libraries.cublasLtMatmulDescSetAttribute(operation, name, value, bytes);
  };
  table.cublasLtMatmulAlgoGetHeuristic = [](auto... arguments) {
    if (!has_bias) return intact.libraries.cublasLtMatmulAlgoGetHeuristic(arguments...);
    ++refusals;
    return CUBLAS_STATUS_NOT_SUPPORTED;
  };
  verify::CaseCheck check(dense_, Precision::fp32);
  for (const Kernels kernels : {Kernels::tuned, Kernels::library}) {
    refusals = 0;
    EXPECT_THAT(check.on(*cuda_device({.kernels = kernels})).failures, IsEmpty());
    EXPECT_GT(refusals, 0);
  }
}

TEST_F(FewAlgorithms, AnAlgorithmThatCannotBeCapturedIsNotChosen) {
  // All but the second algorithm to be tried wait for the stream.
  gpu::machine().libraries.cublasLtMatmul = [](auto... arguments) {
    static std::vector<uint64_t> tried;
    const std::tuple all(arguments...);
    const uint64_t algorithm = std::get<12>(all)->data[0];
    if (std::ranges::count(tried, algorithm) == 0) tried.push_back(algorithm);
    if (tried.size() < 2 || tried[1] != algorithm) intact.runtime.cudaStreamSynchronize(std::get<15>(all));
    return intact.libraries.cublasLtMatmul(arguments...);
  };
  const auto device = cuda_device();
  auto step = compile(device, [](const Tensor& x) { return matmul(x, x); });
  const Tensor x = Tensor::full({31, 31}, 1);
  step(x);
  const auto graph_launches = gpu::counters().graph_launches;
  EXPECT_EQ(step(x).to_vector()[0], 31);
  EXPECT_EQ(gpu::counters().graph_launches, graph_launches + 1);
  EXPECT_THAT(device->notices(), IsEmpty());
}

TEST_F(FewAlgorithms, OnlyAnEngineThatKeepsNanMayDoTheRelu) {
  const std::shared_ptr<Device> device = cuda_device();
  const auto layer = [](const Tensors& in) { return Tensors{relu(conv2d(in[0], in[1], in[2]))}; };
  const Types types{{{1, 8, 5, 5}, DType::float32}, {{4, 8, 3, 3}, DType::float32}, {{4}, DType::float32}};
  const Node node = device->rewrite(assign_types(prune(trace(layer, types, Precision::tf32)))).nodes.at(0);
  // The double's engine 3 loses it.
  EXPECT_THAT(device->candidates(node),
              ElementsAre(Field(&Kernel::name, StartsWith("cudnn-eng3")),
                          Field(&Kernel::name, StartsWith("cudnn-eng4")),
                          Field(&Kernel::name, MatchesRegex("cudnn-eng4.*bias.relu"))));
}

TEST_F(FewAlgorithms, AConvolutionRunsHoweverCudnnRefusesItsRelu) {
  gpu::machine().libraries.cudnnBackendSetAttribute = [](auto descriptor, auto name, auto... rest) {
    if (name == CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) return CUDNN_STATUS_BAD_PARAM;
    return intact.libraries.cudnnBackendSetAttribute(descriptor, name, rest...);
  };
  auto layer =
      compile(cuda_device(), [](const Tensor& x, const Tensor& bias) { return relu(conv2d(x, x, bias)); });
  EXPECT_EQ(layer(Tensor::full({1, 2, 3, 3}, 1), Tensor::full({1}, -3)).item(), 15);
}

TEST_F(FewAlgorithms, BatchedProductsFallBackToOurKernel) {
  const std::shared_ptr<Device> device = cuda_device();
  const Node node =
      trace([](const Tensors& in) { return Tensors{matmul(in[0], in[0])}; }, {{{3, 5, 5}, DType::float32}})
          .nodes.at(0);
  EXPECT_THAT(device->candidates(node).front().name, StartsWith("cublaslt"));
  gpu::machine().libraries.cublasLtMatmulAlgoGetHeuristic = [](auto...) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  };
  EXPECT_THAT(device->candidates(node), ElementsAre(Field(&Kernel::name, "tiles")));
}

TEST_F(FewAlgorithms, AProductWithNoAlgorithmIsNamed) {
  gpu::machine().libraries.cublasLtMatmulAlgoGetHeuristic = [](auto...) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  };
  const DeviceScope scope(cuda_device());
  EXPECT_THAT([] { matmul(Tensor::zeros({2, 3}), Tensor::zeros({3, 5})); },
              ThrowsMessage<Error>(AllOf(HasSubstr("cuBLASLt has no algorithm"), HasSubstr("[2, 5]"))));
}

TEST_F(FewAlgorithms, AConvolutionWithNoEngineIsNamed) {
  gpu::machine().libraries.cudnnBackendSetAttribute = [](auto descriptor, auto name, auto... rest) {
    // A plan that has no handle cannot be finalised.
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return CUDNN_STATUS_SUCCESS;
    return intact.libraries.cudnnBackendSetAttribute(descriptor, name, rest...);
  };
  const DeviceScope scope(cuda_device());
  EXPECT_THAT([] { conv2d(Tensor::zeros({1, 2, 5, 5}), Tensor::zeros({4, 2, 3, 3})); },
              ThrowsMessage<Error>(AllOf(HasSubstr("cuDNN has no"), HasSubstr("[1, 4, 3, 3]"))));
}

}  // namespace
}  // namespace plumb::test
