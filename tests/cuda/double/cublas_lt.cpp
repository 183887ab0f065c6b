#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cuda/double/frame.h"

// D = epilogue(alpha op(A) op(B) + beta C), on column-major matrices.

struct cublasLtContext {};

namespace plumb::test::gpu {
namespace {

constexpr int invalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr int unsupported = CUBLAS_STATUS_NOT_SUPPORTED;

struct Layout {
  DType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_offset = 0;

  size_t bytes() const {
    return ((batch - 1) * batch_offset + (columns - 1) * leading + rows) * size_of(type);
  }
};

struct Operation {
  cublasComputeType_t compute;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
  bool has_relu() const { return (epilogue & CUBLASLT_EPILOGUE_RELU) != 0; }
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

/// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
  int32_t id;
  int32_t splits;
  uint32_t reduction;
  uint32_t workspace_bytes;
  /// It relies on all that the heuristic was promised.
  std::array<uint32_t, 4> alignments{};
};

constexpr std::array algorithms{Algorithm{1, 4, CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, 2048},
                                Algorithm{2, 2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 4096},
                                Algorithm{3, 1, CUBLASLT_REDUCTION_SCHEME_NONE, 0}};

template <class T, class Opaque>
T& as(Opaque* handle) {
  require(handle != nullptr, invalid, "a descriptor is null");
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Opaque>
void make(Opaque** handle, const T& value) {
  *handle = reinterpret_cast<Opaque*>(new T(value));
}

template <class T>
void destroy(void* handle) {
  delete static_cast<T*>(handle);
}

template <class T>
void assign(T& attribute, const void* value, size_t bytes) {
  require(value != nullptr && bytes == sizeof(T), invalid, "an attribute has the wrong size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
}

void create_handle(cublasLtHandle_t* handle) {
  forbid_in_capture("cublasLtCreate", CUBLAS_STATUS_NOT_INITIALIZED);
  *handle = new cublasLtContext;
}

void create_operation(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType_t scale) {
  require((compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
           compute == CUBLAS_COMPUTE_32F_FAST_TF32) &&
              scale == CUDA_R_32F,
          unsupported, "the compute and scale types are not float32");
  make(handle, Operation{compute});
}

void set_operation(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name, const void* value,
                   size_t bytes) {
  auto& operation = as<Operation>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.transpose_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation.transpose_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, value, bytes);
  require(name == CUBLASLT_MATMUL_DESC_BIAS_POINTER, unsupported, "the double lacks this attribute");
  assign(operation.bias, value, bytes);
}

void create_layout(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows, uint64_t columns,
                   int64_t leading) {
  require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF, unsupported, "an unknown type");
  const DType half = type == CUDA_R_16F ? DType::float16 : DType::bfloat16;
  make(handle, Layout{type == CUDA_R_32F ? DType::float32 : half, static_cast<int64_t>(rows),
                      static_cast<int64_t>(columns), leading});
}

void set_layout(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t name, const void* value,
                size_t bytes) {
  auto& layout = as<Layout>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, value, bytes);
  require(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, unsupported,
          "the double lacks this attribute");
  assign(layout.batch_offset, value, bytes);
}

void create_preference(cublasLtMatmulPreference_t* handle) { make(handle, Preference{}); }

void set_preference(cublasLtMatmulPreference_t handle, cublasLtMatmulPreferenceAttributes_t name,
                    const void* value, size_t bytes) {
  auto& preference = as<Preference>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference.workspace_bytes, value, bytes);
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(preference.reductions, value, bytes);
  require(name >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
              name <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
          unsupported, "the double lacks this attribute");
  assign(preference.alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
}

struct Product {
  Operation operation;
  Layout a, b, c, d;

  int64_t depth() const { return operation.transpose_a == CUBLAS_OP_N ? a.columns : a.rows; }
};

Product checked_product(cublasLtMatmulDesc_t operation_handle, cublasLtMatrixLayout_t a_handle,
                        cublasLtMatrixLayout_t b_handle, cublasLtMatrixLayout_t c_handle,
                        cublasLtMatrixLayout_t d_handle) {
  const Product product{as<Operation>(operation_handle), as<Layout>(a_handle), as<Layout>(b_handle),
                        as<Layout>(c_handle), as<Layout>(d_handle)};
  const auto& [operation, a, b, c, d] = product;
  for (const Layout& layout : {a, b, c, d}) {
    require(layout.rows > 0 && layout.columns > 0 && layout.leading >= layout.rows, invalid,
            "a matrix is empty, or its leading dimension is less than its rows");
    require(layout.batch == d.batch, invalid, "the matrices differ in their batch counts");
  }
  const bool plain_b = operation.transpose_b == CUBLAS_OP_N;
  require((operation.transpose_a == CUBLAS_OP_N ? a.rows : a.columns) == d.rows &&
              (plain_b ? b.columns : b.rows) == d.columns &&
              (plain_b ? b.rows : b.columns) == product.depth() && c.rows == d.rows && c.columns == d.columns,
          invalid, "the sizes of the matrices do not fit");
  require(a.type == b.type && c.type == d.type && (d.type == a.type || d.type == DType::float32), unsupported,
          "no kernel has this mix of types");
  require(operation.compute != CUBLAS_COMPUTE_32F_FAST_TF32 || a.type == DType::float32, unsupported,
          "TF32 is for float32 matrices");
  require(operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
              (operation.epilogue != 0 && (operation.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) == 0),
          unsupported, "the double lacks this epilogue");
  return product;
}

void suggest(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
             cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
             cublasLtMatmulPreference_t preference_handle, int wanted,
             cublasLtMatmulHeuristicResult_t* results, int* count) {
  require(handle != nullptr && wanted > 0, invalid, "there is no handle, or no room for a result");
  const Product product = checked_product(operation, a, b, c, d);
  const auto& preference = as<Preference>(preference_handle);
  *count = 0;
  if (preference.alignments[3] < size_of(product.d.type)) return;
  for (Algorithm algorithm : algorithms) {
    if (*count == wanted || algorithm.workspace_bytes > preference.workspace_bytes ||
        (algorithm.reduction & ~preference.reductions) != 0 || (algorithm.splits > 1 && product.depth() < 16))
      continue;
    algorithm.alignments = preference.alignments;
    cublasLtMatmulHeuristicResult_t& result = results[(*count)++] = {};
    result.workspaceSize = algorithm.workspace_bytes;
    std::memcpy(&result.algo, &algorithm, sizeof(algorithm));
  }
}

Algorithm algorithm_of(const cublasLtMatmulAlgo_t* opaque) {
  require(opaque != nullptr, unsupported, "no algorithm is given, so the heuristic would run at each call");
  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), opaque, sizeof(algorithm));
  require(algorithm.id > 0, invalid, "the algorithm is not from the heuristic");
  return algorithm;
}

void get_configuration(const cublasLtMatmulAlgo_t* opaque, cublasLtMatmulAlgoConfigAttributes_t name,
                       void* value, size_t bytes, size_t* written) {
  const Algorithm algorithm = algorithm_of(opaque);
  const bool is_short =
      name == CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID || name == CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID;
  const size_t size = is_short ? sizeof(uint16_t) : sizeof(uint32_t);
  require(bytes == 0 ? written != nullptr : bytes == size, invalid, "an attribute has the wrong size");
  uint32_t result = 0;
  if (name == CUBLASLT_ALGO_CONFIG_ID) result = algorithm.id;
  if (name == CUBLASLT_ALGO_CONFIG_SPLITK_NUM) result = algorithm.splits;
  if (name == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME) result = algorithm.reduction;
  if (bytes > 0) std::memcpy(value, &result, bytes);
  if (written != nullptr) *written = size;
}

/// The stored matrix's columns, or its rows, one after another.
std::vector<double> lines_of(const void* data, const Layout& layout, bool columns, bool tf32) {
  std::vector<double> lines(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const double value = read(data, layout.type, column * layout.leading + row);
      lines[columns ? column * layout.rows + row : row * layout.columns + column] =
          tf32 ? rounded_to_tf32(value) : value;
    }
  }
  return lines;
}

double dot(const double* a, const double* b, int64_t depth, const Algorithm& algorithm, DType output) {
  if (algorithm.reduction != CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE)
    return std::transform_reduce(a, a + depth, b, 0.0);
  double sum = 0;
  for (int64_t split = 0; split < algorithm.splits; ++split) {
    const int64_t first = depth * split / algorithm.splits;
    const int64_t last = depth * (split + 1) / algorithm.splits;
    sum += rounded_to(output, std::transform_reduce(a + first, a + last, b + first, 0.0));
  }
  return sum;
}

void multiply(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation_handle, const void* alpha_on_host,
              const void* a, cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
              const void* beta_on_host, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* opaque, void* workspace,
              size_t workspace_bytes, cudaStream_t stream) {
  require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED, "there is no handle");
  const Product product = checked_product(operation_handle, a_layout, b_layout, c_layout, d_layout);
  const Algorithm algorithm = algorithm_of(opaque);
  const float alpha = *static_cast<const float*>(alpha_on_host);
  const float beta = *static_cast<const float*>(beta_on_host);
  require_on_device(a, product.a.bytes(), algorithm.alignments[0], invalid, "A");
  require_on_device(b, product.b.bytes(), algorithm.alignments[1], invalid, "B");
  if (beta != 0) require_on_device(c, product.c.bytes(), algorithm.alignments[2], invalid, "C");
  require_on_device(d, product.d.bytes(), algorithm.alignments[3], invalid, "D");
  const std::array layouts{product.a, product.b, product.c, product.d};
  for (size_t index = 0; index < layouts.size(); ++index) {
    require(layouts[index].batch_offset * size_of(layouts[index].type) % algorithm.alignments[index] == 0,
            invalid, "a matrix of the batch is not aligned as the heuristic was promised");
  }
  require(d != a && d != b && (c != d || product.c.leading == product.d.leading), invalid,
          "D is A or B, or is C with another layout");
  const size_t element = size_of(product.d.type);
  if (product.operation.has_bias())
    require_on_device(product.operation.bias, product.d.rows * element, element, invalid, "the bias");
  require(workspace_bytes >= algorithm.workspace_bytes, invalid, "the workspace is too small");
  require_on_device(workspace, workspace_bytes, 256, invalid, "the workspace");

  submit(stream, CUBLAS_STATUS_EXECUTION_FAILED, [=] {
    const Operation& operation = product.operation;
    const DType type = product.d.type;
    const int64_t depth = product.depth();
    const bool tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    scribble(workspace, workspace_bytes);
    for (int64_t item = 0; item < product.d.batch; ++item) {
      const auto matrix = [&](const void* first, const Layout& layout) {
        return static_cast<const char*>(first) + item * layout.batch_offset * size_of(layout.type);
      };
      const std::vector<double> rows =
          lines_of(matrix(a, product.a), product.a, operation.transpose_a != CUBLAS_OP_N, tf32);
      const std::vector<double> columns =
          lines_of(matrix(b, product.b), product.b, operation.transpose_b == CUBLAS_OP_N, tf32);
      for (int64_t column = 0; column < product.d.columns; ++column) {
        for (int64_t row = 0; row < product.d.rows; ++row) {
          double value = alpha * dot(&rows[row * depth], &columns[column * depth], depth, algorithm, type);
          if (beta != 0) value += beta * read(matrix(c, product.c), type, column * product.c.leading + row);
          if (operation.has_bias()) value += read(operation.bias, type, row);
          // It is documented as max(x, 0), with no promise to keep a NaN.
          if (operation.has_relu()) value = std::fmax(value, 0);
          write(d, type, item * product.d.batch_offset + column * product.d.leading + row, value);
        }
      }
    }
  });
}

}  // namespace

void add_cublas_lt(cuda::Libraries& table) {
  table.cublasLtGetVersion = []() -> size_t { return CUBLAS_VERSION; };
  table.cublasLtGetStatusString = [](cublasStatus_t) { return last_reason(); };
  implement<create_handle>(table.cublasLtCreate);
  implement<destroy<cublasLtContext>>(table.cublasLtDestroy);
  implement<create_operation>(table.cublasLtMatmulDescCreate);
  implement<set_operation>(table.cublasLtMatmulDescSetAttribute);
  implement<destroy<Operation>>(table.cublasLtMatmulDescDestroy);
  implement<create_layout>(table.cublasLtMatrixLayoutCreate);
  implement<set_layout>(table.cublasLtMatrixLayoutSetAttribute);
  implement<destroy<Layout>>(table.cublasLtMatrixLayoutDestroy);
  implement<create_preference>(table.cublasLtMatmulPreferenceCreate);
  implement<set_preference>(table.cublasLtMatmulPreferenceSetAttribute);
  implement<destroy<Preference>>(table.cublasLtMatmulPreferenceDestroy);
  implement<suggest>(table.cublasLtMatmulAlgoGetHeuristic);
  implement<get_configuration>(table.cublasLtMatmulAlgoConfigGetAttribute);
  implement<multiply>(table.cublasLtMatmul);
}

}  // namespace plumb::test::gpu
