# Sets PLUMB_WITH_CUDA, and enables the language, when the toolkit, cuBLASLt's header and cuDNN's are all there.
set(PLUMB_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF or AUTO")
set(PLUMB_WITH_CUDA OFF)
if(NOT PLUMB_CUDA)
  return()
endif()

find_package(CUDAToolkit 12.4 QUIET)
if(CUDAToolkit_FOUND)
  # Some machines have cuDNN only as Python's wheel.
  execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';')"
                  OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${wheels} PATH_SUFFIXES cudnn/include)
  find_path(CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(CUDNN_INCLUDE_DIR)
  # The newest part of cuDNN that Plumb uses.
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_graph.h recent_cudnn REGEX CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
endif()
if(NOT CUDAToolkit_FOUND OR NOT recent_cudnn OR NOT CUBLAS_INCLUDE_DIR)
  set(missing "the CUDA back end needs the CUDA toolkit 12.4 or later, with cuBLAS, and cuDNN 9.8 or later")
  if(NOT PLUMB_CUDA STREQUAL AUTO)
    message(FATAL_ERROR ${missing})
  endif()
  message(NOTICE "Building for the CPU alone: ${missing}")
  return()
endif()

set(PLUMB_WITH_CUDA ON)
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Machine code for Ampere and Hopper, and PTX for later cards.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

# Makes plumb_cuda_code: our own kernels, which are all that nvcc compiles.
function(plumb_cuda_code)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cuda/code/*.cu)
  add_library(plumb_cuda_code OBJECT ${sources})
  set_target_properties(plumb_cuda_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(plumb_cuda_code PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src ${PROJECT_SOURCE_DIR}/core/include)
  # The standard is a flag, since CMake knows of C++20 for CUDA only from 3.25.2.
  target_compile_options(plumb_cuda_code PRIVATE -std=c++20 --expt-relaxed-constexpr -Xptxas=--warn-on-spills
                         $<$<BOOL:${PLUMB_WERROR}>:-Werror=all-warnings>)
endfunction()
