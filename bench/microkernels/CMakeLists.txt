find_package(benchmark 1.6.1 QUIET)
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT benchmark_FOUND OR NOT OpenMP_CXX_FOUND)
  message(NOTICE "plumb-kernels is left out: it needs Google Benchmark and OpenMP")
  return()
endif()

# oneDNN's own package file stops the configuration where OpenCL's headers are missing, so it is not used.
option(PLUMB_ONEDNN "Race oneDNN in plumb-kernels, if version 2 is installed" ON)
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl_version.h)
find_library(ONEDNN_LIBRARY dnnl)
if(PLUMB_ONEDNN AND ONEDNN_LIBRARY AND EXISTS ${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h)
  file(STRINGS ${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h onednn_version REGEX "^#define DNNL_VERSION_M")
endif()

set(left_out "/eigen_gemm.cpp")
if(NOT onednn_version MATCHES "MAJOR 2;.*MINOR [3-9]")
  message(STATUS "plumb-kernels will not race oneDNN: it needs a version from 2.3 to 2.7")
  string(APPEND left_out "|/onednn.cpp")
endif()
set_source_files_properties(src/options.cpp src/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
plumb_folder(microkernels USES plumb_core EXCLUDE ${left_out}
             PRIVATE plumb_cli plumb_bench plumb_data plumb_kernels benchmark::benchmark OpenMP::OpenMP_CXX
                     PkgConfig::OpenBLAS CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(plumb_microkernels PRIVATE PLUMB_EIGEN_VERSION="${Eigen3_VERSION}")
# It only drives kernels, so compile time matters more than its speed.
target_compile_options(plumb_microkernels PRIVATE -O1)
if(NOT left_out MATCHES onednn)
  target_compile_definitions(plumb_microkernels PRIVATE PLUMB_WITH_ONEDNN)
  target_include_directories(plumb_microkernels SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(plumb_microkernels PRIVATE ${ONEDNN_LIBRARY})
endif()

# Adds Eigen's GEMM for one instruction set, with the compiler flags that follow.
function(plumb_eigen_gemm isa)
  add_library(plumb_eigen_${isa} OBJECT src/opponents/eigen_gemm.cpp)
  plumb_configure(plumb_eigen_${isa})
  target_include_directories(plumb_eigen_${isa} PRIVATE src)
  target_link_libraries(plumb_eigen_${isa} PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)
  # Each copy gets a namespace of its own, or the linker would keep one for all.
  target_compile_definitions(plumb_eigen_${isa} PRIVATE PLUMB_EIGEN_GEMM=eigen_gemm_${isa} Eigen=Eigen_${isa})
  # GCC warns of its own intrinsics, wherever Eigen uses them.
  target_compile_options(plumb_eigen_${isa} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> ${ARGN})
  target_sources(plumb_microkernels PRIVATE $<TARGET_OBJECTS:plumb_eigen_${isa}>)
endfunction()

plumb_eigen_gemm(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plumb_eigen_gemm(avx2 -mavx2 -mfma)
  plumb_eigen_gemm(avx512 -mavx512f -mavx512dq -mfma)
endif()

add_executable(plumb-kernels main.cpp)
plumb_configure(plumb-kernels)
target_link_libraries(plumb-kernels PRIVATE plumb_microkernels)
