#pragma once

#include <string>
#include <vector>

#include "cuda/context.h"
#include "cuda/handle.h"

namespace plumb::cuda {

/// y [m, n] = a [m, k] * b [k, n] + addend [m, n] + bias [n], all row-major, summed in float32.
/// There is no ReLU, since cuBLASLt's is max(x, 0), which need not keep a NaN.
struct GemmProblem {
  int64_t m = 0, n = 0, k = 0;
  /// How many such products there are. The results lie one after another, and the factors this many values
  /// apart.
  int64_t batch = 1, a_batch_stride = m * k, b_batch_stride = k * n;
  /// Whether a is stored as [k, m], and b as [n, k].
  bool transpose_a = false, transpose_b = false;
  /// Values from one stored row to the next, or 0 for no gap between rows. The addend has y's.
  int64_t a_stride = 0, b_stride = 0, y_stride = 0;
  /// Of a and b.
  DType operand_type = DType::float32;
  /// Of y, the addend and the bias: the operands' type, or float32.
  DType result_type = DType::float32;
  /// Whether float32 operands may be rounded to TF32.
  bool tf32 = false;
  bool has_addend = false, has_bias = false;
  /// Bytes that divide the address of a or b in every call, such as the size of one time step in a tensor of
  /// many. It need not be a power of two, and the stride is allowed for. The other operands are aligned to
  /// 256 bytes.
  int64_t a_alignment = 256, b_alignment = 256;
};

struct GemmOperands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* y = nullptr;
  /// May be y, to accumulate.
  const void* addend = nullptr;
  const void* bias = nullptr;
  /// Aligned to 256 bytes.
  void* workspace = nullptr;
};

/// One matrix product through cuBLASLt, with its algorithm chosen. It is cheap to copy.
class Gemm {
 public:
  /// Up to `most` deterministic algorithms, the likely fastest first. Empty if cuBLASLt has none, which a
  /// bias can cause. Throws InputError for sizes that cuBLASLt does not take.
  static std::vector<Gemm> candidates(const Context& context, const GemmProblem& problem, size_t most);
  /// The first of those. Throws Error if there is none.
  static Gemm best(const Context& context, const GemmProblem& problem);

  /// Names the algorithm and its settings.
  const std::string& name() const { return name_; }
  size_t workspace_bytes() const { return workspace_bytes_; }
  void enqueue(const GemmOperands& operands) const;

 private:
  Gemm(const Context& context, std::shared_ptr<const struct GemmDescriptors> descriptors,
       const cublasLtMatmulHeuristicResult_t& choice);

  Context context_;
  std::shared_ptr<const GemmDescriptors> descriptors_;
  cublasLtMatmulAlgo_t algorithm_;
  size_t workspace_bytes_;
  std::string name_;
};

}  // namespace plumb::cuda
