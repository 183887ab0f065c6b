#include "cuda/api.h"

#include <array>
#include <filesystem>
#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb::cuda {
namespace {

[[noreturn]] void fail(std::string_view library, std::string_view reason, const std::source_location& where) {
  throw Error(fmt::format("{} failed at {}:{}: {}", library,
                          std::filesystem::path(where.file_name()).filename().string(), where.line(),
                          reason));
}

}  // namespace

void check(cudaError_t status, std::source_location where) {
  if (status == cudaSuccess) return;
  // Otherwise the next library to ask would take the error for its own.
  runtime().cudaGetLastError();
  fail("CUDA", runtime().cudaGetErrorString(status), where);
}

void check(cudnnStatus_t status, std::source_location where) {
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN", cudnn_reason(status), where);
}

void check(cublasStatus_t status, std::source_location where) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt", libraries().cublasLtGetStatusString(status), where);
}

std::string cudnn_reason(cudnnStatus_t status) {
  std::array<char, 1024> detail{};
  libraries().cudnnGetLastErrorString(detail.data(), detail.size());
  return fmt::format("{} {}", libraries().cudnnGetErrorString(status), detail.data());
}

}  // namespace plumb::cuda
