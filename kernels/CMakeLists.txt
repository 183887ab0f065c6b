if(PLUMB_WITH_CUDA)
  set(left_out "/no_cuda.cpp")
else()
  set(left_out "/kernels/src/cuda/")
endif()
# GCC otherwise keeps the branches of the float16 conversions, and so does not vectorise them.
set_source_files_properties(src/cpu/emulation.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# The table of op cases only describes work, so compile time matters more than its speed.
file(GLOB case_sources CONFIGURE_DEPENDS src/verify/cases/*.cpp)
set_source_files_properties(${case_sources} PROPERTIES COMPILE_OPTIONS -O1)
# The tests link a double in place of this one.
set_source_files_properties(src/cuda/nvidia.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
plumb_folder(kernels USES plumb_core PRIVATE Threads::Threads PkgConfig::OpenBLAS Eigen3::Eigen nlohmann_json::nlohmann_json
             EXCLUDE "/tuned/simd/|/library/eigen/|${left_out}")
# Nothing calls this function of src/devices.cpp, which gives ops their default device, so a static link must ask for it.
set(keep_default_device -Wl,--undefined=plumb_offer_cpu_device)
target_link_options(plumb_kernels INTERFACE ${keep_default_device})
set(keep_default_device ${keep_default_device} PARENT_SCOPE)

# Compiles an object library for one instruction set, with the compiler flags that follow.
function(plumb_for_isa target isa name lanes)
  plumb_configure(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src ${PROJECT_SOURCE_DIR}/core/include)
  target_compile_definitions(${target} PRIVATE PLUMB_ISA=${isa} PLUMB_ISA_NAME="${name}" PLUMB_LANES=${lanes})
  target_compile_options(${target} PRIVATE -Wno-psabi ${ARGN})
endfunction()

function(plumb_inner_loops target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cpu/tuned/${folder}/*.cpp)
  add_library(${target} OBJECT ${sources})
  # The loops are vectorised and unrolled by hand, so -O3 would only add code. Even a debug build must inline.
  target_compile_options(${target} PRIVATE $<IF:$<BOOL:${PLUMB_SANITIZE}>,-O1,-O2> -ffp-contract=fast)
  plumb_for_isa(${target} ${ARGN})
endfunction()

# Makes plumb_pairs_ISA, the tuned path's bfloat16 products. It takes the rest of plumb_for_isa()'s arguments.
function(plumb_pairs isa)
  plumb_inner_loops(plumb_pairs_${isa} simd/pairs ${ARGV})
endfunction()

# Likewise plumb_simd_ISA, its other inner loops.
function(plumb_simd isa)
  plumb_inner_loops(plumb_simd_${isa} simd ${ARGV})
endfunction()

# Adds that to `parts`, with plumb_library_ISA, the library path's calls of Eigen.
function(plumb_instruction_set isa)
  plumb_simd(${ARGV})
  file(GLOB sources CONFIGURE_DEPENDS src/cpu/library/eigen/*.cpp)
  add_library(plumb_library_${isa} OBJECT)
  plumb_sources(plumb_library_${isa} ${sources})
  target_link_libraries(plumb_library_${isa} PRIVATE Eigen3::Eigen)
  # Each copy of Eigen gets a namespace of its own, or the linker would keep one for all.
  target_compile_definitions(plumb_library_${isa} PRIVATE Eigen=Eigen_library_${isa})
  target_compile_options(plumb_library_${isa} PRIVATE $<IF:$<BOOL:${PLUMB_SANITIZE}>,-O1,-O3>)
  # GCC warns of its own intrinsics, wherever Eigen uses them.
  target_compile_options(plumb_library_${isa} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  plumb_for_isa(plumb_library_${isa} ${ARGV})
  set(parts ${parts} plumb_simd_${isa} plumb_library_${isa} PARENT_SCOPE)
endfunction()

set(parts)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plumb_instruction_set(baseline SSE2 4)
  # Haswell, the one processor with AVX2 that lacks PREFETCHW, passes over it.
  plumb_instruction_set(avx2 AVX2 8 -mavx2 -mfma -mprfchw)
  set(avx512_flags -mavx512f -mavx512vl -mavx512dq -mfma -mprfchw -mprefer-vector-width=512)
  plumb_instruction_set(avx512 AVX-512 16 ${avx512_flags})
  plumb_pairs(avx512_bf16 AVX512-BF16 16 ${avx512_flags} -mavx512bw -mavx512bf16)
  list(APPEND parts plumb_pairs_avx512_bf16)
else()
  plumb_instruction_set(baseline NEON 4)
endif()

if(PLUMB_WITH_CUDA)
  plumb_cuda_code()
  # Only the runtime is linked, and statically. cuDNN and cuBLASLt are opened when a GPU is used.
  add_library(plumb_nvidia INTERFACE)
  target_include_directories(plumb_nvidia SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR} ${CUBLAS_INCLUDE_DIR})
  target_link_libraries(plumb_nvidia INTERFACE CUDA::cudart_static ${CMAKE_DL_LIBS})
  target_link_libraries(plumb_kernels PRIVATE plumb_nvidia)
  list(APPEND parts plumb_cuda_code)
endif()
foreach(part ${parts})
  target_sources(plumb_kernels PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
# Its own list of objects leaves these out, and libplumb needs them too.
set_target_properties(plumb_kernels PROPERTIES PLUMB_PARTS "${parts}")
