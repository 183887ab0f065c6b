#include "cuda/gemm_descriptors.h"

#include <fmt/core.h>
#include <limits>
#include <numeric>

#include "plumb/core/error.h"

namespace plumb::cuda {
namespace {

/// What NVIDIA recommends for Hopper.
constexpr uint64_t most_workspace_bytes = 32 << 20;
constexpr int64_t largest_size = std::numeric_limits<int32_t>::max();
/// More than this makes no difference to cuBLASLt.
constexpr int64_t largest_alignment = 256;

cudaDataType_t cublas_type(DType type) {
  if (type == DType::float16) return CUDA_R_16F;
  if (type == DType::bfloat16) return CUDA_R_16BF;
  if (type == DType::float32) return CUDA_R_32F;
  throw InputError(fmt::format("a matrix product on the GPU does not take {}", name_of(type)));
}

/// A row-major matrix, seen as its column-major transpose.
Handle<cublasLtMatrixLayout_t> layout(DType type, int64_t rows, int64_t columns, bool transposed,
                                      int64_t stride, int64_t batch, std::optional<int64_t> batch_stride) {
  if (transposed) std::swap(rows, columns);
  if (stride == 0) stride = columns;
  if (std::max(rows, stride) > largest_size) {
    throw InputError(fmt::format("a {} by {} matrix is too large for cuBLASLt, which takes sizes up to {}",
                                 rows, stride, largest_size));
  }
  // cuBLASLt's layouts accept this.
  if (stride < columns)
    throw InputError(fmt::format("rows of {} values cannot lie {} apart", columns, stride));
  if (batch > largest_size)
    throw InputError(fmt::format("cuBLASLt takes up to {} products at once, not {}", largest_size, batch));
  auto made =
      make_handle(libraries().cublasLtMatrixLayoutCreate, libraries().cublasLtMatrixLayoutDestroy,
                  cublas_type(type), static_cast<uint64_t>(columns), static_cast<uint64_t>(rows), stride);
  if (batch == 1) return made;
  const auto count = static_cast<int32_t>(batch);
  const int64_t offset = batch_stride.value_or(rows * stride);
  check(libraries().cublasLtMatrixLayoutSetAttribute(made.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                                     sizeof(count)));
  check(libraries().cublasLtMatrixLayoutSetAttribute(made.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                     &offset, sizeof(offset)));
  return made;
}

// cuBLASLt insists on each attribute's exact size, so callers name the type.

template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  check(libraries().cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value),
                                                   sizeof(T)));
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         std::type_identity_t<T> value) {
  check(libraries().cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(T)));
}

template <class T>
T get(const cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t name) {
  T value = 0;
  size_t written = 0;
  check(libraries().cublasLtMatmulAlgoConfigGetAttribute(&algorithm, name, &value, sizeof(T), &written));
  return value;
}

}  // namespace

GemmDescriptors::GemmDescriptors(const GemmProblem& product)
    : problem(product),
      operation(make_handle(libraries().cublasLtMatmulDescCreate, libraries().cublasLtMatmulDescDestroy,
                            problem.tf32 && problem.operand_type == DType::float32
                                ? CUBLAS_COMPUTE_32F_FAST_TF32
                                : CUBLAS_COMPUTE_32F,
                            CUDA_R_32F)),
      a(layout(problem.operand_type, problem.m, problem.k, problem.transpose_a, problem.a_stride,
               problem.batch, problem.a_batch_stride)),
      b(layout(problem.operand_type, problem.k, problem.n, problem.transpose_b, problem.b_stride,
               problem.batch, problem.b_batch_stride)),
      y(layout(problem.result_type, problem.m, problem.n, false, problem.y_stride, problem.batch,
               std::nullopt)),
      preference(make_handle(libraries().cublasLtMatmulPreferenceCreate,
                             libraries().cublasLtMatmulPreferenceDestroy)) {
  set<int32_t>(operation.get(), CUBLASLT_MATMUL_DESC_TRANSA, problem.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(operation.get(), CUBLASLT_MATMUL_DESC_TRANSB, problem.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.has_bias) {
    set<uint32_t>(operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the heuristic takes only its alignment from this address
    point_at_bias(reinterpret_cast<const void*>(largest_alignment));
  }

  set<uint64_t>(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
  // The other ways to split a sum add up its parts in the result's type.
  set<uint32_t>(preference.get(), CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  // The later matrices of a batch are aligned only as far as the distance between them lets them be.
  const auto promise = [&](cublasLtMatmulPreferenceAttributes_t name, int64_t first, int64_t values,
                           DType type) {
    const int64_t step = problem.batch > 1 ? values * static_cast<int64_t>(size_of(type)) : 0;
    set<uint32_t>(preference.get(), name, std::gcd(std::gcd(first, step), largest_alignment));
  };
  // Our a is cuBLASLt's B.
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b_alignment, problem.b_batch_stride,
          problem.operand_type);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a_alignment, problem.a_batch_stride,
          problem.operand_type);
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    promise(name, 0, problem.m * problem.n, problem.result_type);
}

void GemmDescriptors::point_at_bias(const void* bias) const {
  set<const void*>(operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

std::string name_of(const cublasLtMatmulAlgo_t& algorithm) {
  return fmt::format("cublaslt-{}-t{}s{}k{}r{}w{}o{}i{}c{}", get<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_ID),
                     get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID),
                     get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_STAGES_ID),
                     get<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM),
                     get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME),
                     get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING),
                     get<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION),
                     get<uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID),
                     get<uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID));
}

}  // namespace plumb::cuda
