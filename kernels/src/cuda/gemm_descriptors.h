#pragma once

#include "cuda/gemm.h"

namespace plumb::cuda {

/// A GemmProblem as cuBLASLt takes it, which needs no GPU. cuBLASLt is column-major, so it is asked for
/// y' = b' a': its A is our b, and its B our a.
struct GemmDescriptors {
  /// Throws InputError for sizes that cuBLASLt does not take.
  explicit GemmDescriptors(const GemmProblem& product);
  /// The bias is an attribute of `operation`, not an argument of the call.
  void point_at_bias(const void* bias) const;

  GemmProblem problem;
  Handle<cublasLtMatmulDesc_t> operation;
  Handle<cublasLtMatrixLayout_t> a, b, y;
  Handle<cublasLtMatmulPreference_t> preference;
};

/// Its number and every setting, so that no two algorithms share a name.
std::string name_of(const cublasLtMatmulAlgo_t& algorithm);

}  // namespace plumb::cuda
