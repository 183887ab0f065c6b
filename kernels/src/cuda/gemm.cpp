#include "cuda/gemm.h"

#include <fmt/core.h>

#include "cuda/gemm_descriptors.h"
#include "plumb/core/error.h"

namespace plumb::cuda {

std::vector<Gemm> Gemm::candidates(const Context& context, const GemmProblem& problem, size_t most) {
  const auto descriptors = std::make_shared<const GemmDescriptors>(problem);
  // Only a GPU that is there can be asked for its algorithms.
  if (context.described != nullptr) return {Gemm(context, descriptors, {})};
  std::vector<cublasLtMatmulHeuristicResult_t> choices(most);
  int count = 0;
  const cublasStatus_t status = libraries().cublasLtMatmulAlgoGetHeuristic(
      context.cublas, descriptors->operation.get(), descriptors->b.get(), descriptors->a.get(),
      descriptors->y.get(), descriptors->y.get(), descriptors->preference.get(), static_cast<int>(most),
      choices.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check(status);
  choices.resize(count);

  std::vector<Gemm> gemms;
  for (const cublasLtMatmulHeuristicResult_t& choice : choices) {
    if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
    Gemm gemm(context, descriptors, choice);
    if (std::ranges::count(gemms, gemm.name(), &Gemm::name) == 0) gemms.push_back(std::move(gemm));
  }
  return gemms;
}

Gemm Gemm::best(const Context& context, const GemmProblem& problem) {
  // More than one, since the heuristic may list an algorithm that it then marks as unusable.
  std::vector<Gemm> gemms = candidates(context, problem, 4);
  if (gemms.empty()) {
    throw Error(fmt::format("cuBLASLt has no algorithm for [{}, {}] times [{}, {}] from {} to {}", problem.m,
                            problem.k, problem.k, problem.n, name_of(problem.operand_type),
                            name_of(problem.result_type)));
  }
  return std::move(gemms.front());
}

Gemm::Gemm(const Context& context, std::shared_ptr<const GemmDescriptors> descriptors,
           const cublasLtMatmulHeuristicResult_t& choice)
    : context_(context),
      descriptors_(std::move(descriptors)),
      algorithm_(choice.algo),
      workspace_bytes_(choice.workspaceSize),
      name_(context.described != nullptr ? "cublaslt" : name_of(choice.algo)) {}

void Gemm::enqueue(const GemmOperands& operands) const {
  const GemmDescriptors& descriptors = *descriptors_;
  const bool adds = descriptors.problem.has_addend;
  const float alpha = 1;
  const float beta = adds ? 1 : 0;
  // Copies of a Gemm share the descriptor. That is safe, since the call reads it before it returns, and a
  // device enqueues from one thread at a time.
  if (descriptors.problem.has_bias) descriptors.point_at_bias(operands.bias);
  context_.issue([&] {
    return libraries().cublasLtMatmul(
        context_.cublas, descriptors.operation.get(), &alpha, operands.b, descriptors.b.get(), operands.a,
        descriptors.a.get(), &beta, adds ? operands.addend : operands.y, descriptors.y.get(), operands.y,
        descriptors.y.get(), &algorithm_, operands.workspace, workspace_bytes_, context_.stream);
  });
}

}  // namespace plumb::cuda
