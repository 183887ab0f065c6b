#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <source_location>
#include <string>

// Every NVIDIA function that Plumb calls, as a table. cuDNN and cuBLASLt are opened only when a GPU is used,
// so the binary starts without them, and the tests can put a double in their place.

// CUDA 13 gave these the plain names.
#if CUDART_VERSION < 13000
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#endif

// clang-format off
#define PLUMB_RUNTIME_FUNCTIONS(X) \
  X(cudaDriverGetVersion) X(cudaRuntimeGetVersion) X(cudaGetErrorString) X(cudaGetLastError) \
  X(cudaGetDeviceCount) X(cudaGetDeviceProperties) X(cudaGetDevice) X(cudaSetDevice) X(cudaMalloc) \
  X(cudaFree) X(cudaMallocHost) X(cudaFreeHost) X(cudaMemGetInfo) X(cudaMemcpyAsync) X(cudaMemsetAsync) \
  X(cudaStreamCreateWithFlags) X(cudaStreamDestroy) X(cudaStreamSynchronize) X(cudaStreamBeginCapture) \
  X(cudaStreamEndCapture) X(cudaGraphInstantiateWithFlags) X(cudaGraphLaunch) X(cudaGraphDestroy) \
  X(cudaGraphExecDestroy) X(cudaEventCreateWithFlags) X(cudaEventRecord) X(cudaEventSynchronize) \
  X(cudaEventElapsedTime) X(cudaEventDestroy) X(cudaLaunchKernel) X(cudaStreamWaitEvent) \
  X(cudaStreamIsCapturing) X(cudaStreamQuery) X(cudaEventRecordWithFlags) X(cudaFuncSetAttribute) \
  X(cudaStreamGetCaptureInfo) X(cudaStreamUpdateCaptureDependencies)

#define PLUMB_CUDNN_FUNCTIONS(X) \
  X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnCreate) X(cudnnDestroy) \
  X(cudnnSetStream) X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendFinalize) X(cudnnBackendExecute) \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor) \
  X(cudnnCreateRNNDescriptor) X(cudnnDestroyRNNDescriptor) X(cudnnSetRNNDescriptor_v8) \
  X(cudnnCreateRNNDataDescriptor) X(cudnnDestroyRNNDataDescriptor) X(cudnnSetRNNDataDescriptor) \
  X(cudnnGetRNNWeightSpaceSize) X(cudnnGetRNNWeightParams) X(cudnnGetRNNTempSpaceSizes) X(cudnnRNNForward) \
  X(cudnnRNNBackwardData_v8) X(cudnnRNNBackwardWeights_v8)

#define PLUMB_CUBLAS_FUNCTIONS(X) \
  X(cublasLtGetVersion) X(cublasLtGetStatusString) X(cublasLtCreate) X(cublasLtDestroy) \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatmulPreferenceCreate) \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulAlgoConfigGetAttribute) X(cublasLtMatmul) \
  X(cublasLtMatrixLayoutSetAttribute)
// clang-format on

namespace plumb::cuda {

// NOLINTNEXTLINE(bugprone-macro-parentheses): a name, not an expression
#define PLUMB_POINTER_TO(function) decltype(&::function) function = nullptr;
struct Runtime {
  PLUMB_RUNTIME_FUNCTIONS(PLUMB_POINTER_TO)
};
struct Libraries {
  PLUMB_CUDNN_FUNCTIONS(PLUMB_POINTER_TO)
  PLUMB_CUBLAS_FUNCTIONS(PLUMB_POINTER_TO)
};
#undef PLUMB_POINTER_TO

// These two and nccl() are all that nvidia.cpp defines, so a test that defines them links without it.

/// The CUDA runtime is part of the binary, and works, by returning errors, on a machine with no driver.
const Runtime& runtime();
/// Opens cuDNN and cuBLASLt on the first call. Throws InputError if they cannot be found.
const Libraries& libraries();

/// These throw Error, naming the place of the call and the library's own reason, unless the call succeeded.
void check(cudaError_t status, std::source_location where = std::source_location::current());
void check(cudnnStatus_t status, std::source_location where = std::source_location::current());
void check(cublasStatus_t status, std::source_location where = std::source_location::current());

/// cuDNN's account of the last failure in this thread.
std::string cudnn_reason(cudnnStatus_t status);

}  // namespace plumb::cuda
