#include <dlfcn.h>
#include <gmock/gmock.h>

#include "cuda/gemm_descriptors.h"
#include "plumb/core/error.h"

// cuBLASLt itself takes these descriptors and gives back what they hold. Its heuristic needs a GPU.

namespace plumb::cuda {
namespace {

using namespace ::testing;

/// Calls a getter that the product has no use for, from the copy of cuBLASLt that the product opened.
template <class T, class Raw, class Name>
T read(const char* getter, Raw* descriptor, Name name) {
  const std::string file = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
  const auto get = reinterpret_cast<cublasStatus_t (*)(Raw*, Name, void*, size_t, size_t*)>(
      dlsym(dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD), getter));
  T value{};
  size_t written = 0;
  check(get(descriptor, name, static_cast<void*>(&value), sizeof(T), &written));
  return value;
}

template <class T>
T read(const GemmDescriptors& gemm, cublasLtMatmulDescAttributes_t name) {
  return read<T>("cublasLtMatmulDescGetAttribute", gemm.operation.get(), name);
}

template <class T>
T read(const GemmDescriptors& gemm, cublasLtMatmulPreferenceAttributes_t name) {
  return read<T>("cublasLtMatmulPreferenceGetAttribute", gemm.preference.get(), name);
}

/// Its type, and its column-major rows, columns and leading dimension.
std::tuple<uint32_t, uint64_t, uint64_t, int64_t> read(const Handle<cublasLtMatrixLayout_t>& layout) {
  const char* getter = "cublasLtMatrixLayoutGetAttribute";
  return {read<uint32_t>(getter, layout.get(), CUBLASLT_MATRIX_LAYOUT_TYPE),
          read<uint64_t>(getter, layout.get(), CUBLASLT_MATRIX_LAYOUT_ROWS),
          read<uint64_t>(getter, layout.get(), CUBLASLT_MATRIX_LAYOUT_COLS),
          read<int64_t>(getter, layout.get(), CUBLASLT_MATRIX_LAYOUT_LD)};
}

TEST(CublasDescriptors, ADenseLayerIsAskedForWithItsOperandsSwapped) {
  const GemmDescriptors gemm({.m = 64, .n = 10, .k = 128, .transpose_b = true, .has_bias = true});
  EXPECT_THAT(read(gemm.b), FieldsAre(CUDA_R_32F, 128, 10, 128));
  EXPECT_THAT(read(gemm.a), FieldsAre(CUDA_R_32F, 128, 64, 128));
  EXPECT_THAT(read(gemm.y), FieldsAre(CUDA_R_32F, 10, 64, 10));
  EXPECT_EQ(read<int32_t>(gemm, CUBLASLT_MATMUL_DESC_TRANSA), CUBLAS_OP_T);
  EXPECT_EQ(read<int32_t>(gemm, CUBLASLT_MATMUL_DESC_TRANSB), CUBLAS_OP_N);
  EXPECT_EQ(read<uint32_t>(gemm, CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_BIAS);
  const float bias = 0;
  gemm.point_at_bias(&bias);
  EXPECT_EQ(read<const void*>(gemm, CUBLASLT_MATMUL_DESC_BIAS_POINTER), &bias);
}

TEST(CublasDescriptors, SlicesKeepTheirStridesAndAlignment) {
  const GemmDescriptors gemm({.m = 3,
                              .n = 5,
                              .k = 7,
                              .transpose_a = true,
                              .a_stride = 12,
                              .b_stride = 20,
                              .y_stride = 6,
                              .operand_type = DType::bfloat16,
                              .a_alignment = 24});
  EXPECT_THAT(read(gemm.b), FieldsAre(CUDA_R_16BF, 5, 7, 20));
  EXPECT_THAT(read(gemm.a), FieldsAre(CUDA_R_16BF, 3, 7, 12));
  EXPECT_THAT(read(gemm.y), FieldsAre(CUDA_R_32F, 5, 3, 6));
  EXPECT_EQ(read<int32_t>(gemm, CUBLASLT_MATMUL_DESC_TRANSB), CUBLAS_OP_T);
  EXPECT_EQ(read<uint32_t>(gemm, CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_DEFAULT);
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    EXPECT_EQ(read<uint32_t>(gemm, name), name == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES ? 8 : 256);
  }
}

TEST(CublasDescriptors, SumsAreFloat32AndTf32IsOnlyForWhoAsks) {
  for (const DType type : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const bool tf32 : {false, true}) {
      const GemmDescriptors gemm(
          {.m = 8, .n = 8, .k = 8, .operand_type = type, .result_type = type, .tf32 = tf32});
      EXPECT_EQ(read<int32_t>(gemm, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE),
                tf32 && type == DType::float32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
      EXPECT_EQ(read<int32_t>(gemm, CUBLASLT_MATMUL_DESC_SCALE_TYPE), CUDA_R_32F);
      EXPECT_EQ(read<uint32_t>(gemm, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK),
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
      EXPECT_EQ(read<uint64_t>(gemm, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES), 32 << 20);
    }
  }
}

TEST(CublasDescriptors, EverySettingOfAnAlgorithmIsReadAtItsSize) {
  EXPECT_THAT(name_of(cublasLtMatmulAlgo_t{}), StartsWith("cublaslt-0-"));
}

TEST(CublasDescriptors, SizesThatCannotWorkAreRefused) {
  const auto describing = [](const GemmProblem& problem) { return [=] { GemmDescriptors{problem}; }; };
  EXPECT_THAT(describing({.m = int64_t{1} << 31, .n = 1, .k = 1}),
              ThrowsMessage<InputError>(HasSubstr("too large")));
  EXPECT_THAT(describing({.m = 2, .n = 3, .k = 4, .a_stride = 3}),
              ThrowsMessage<InputError>(HasSubstr("rows of 4 values cannot lie 3 apart")));
}

}  // namespace
}  // namespace plumb::cuda
