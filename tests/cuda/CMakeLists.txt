set(includes ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/kernels/src ${PROJECT_SOURCE_DIR}/core/include)

# Our kernels as C++. It is a shared library so that their shared memory is all of its thread-local storage.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/src/cuda/code/*.cu *.cu)
file(GLOB sources CONFIGURE_DEPENDS shim/*.cpp)
add_library(plumb_cuda_shim SHARED ${kernels} ${sources})
plumb_configure(plumb_cuda_shim)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                            "-include;${CMAKE_CURRENT_SOURCE_DIR}/shim/cuda_on_host.h;-Wno-unknown-pragmas;-Wno-psabi")
target_compile_options(plumb_cuda_shim PRIVATE -O1 -fno-strict-aliasing -fno-semantic-interposition -ftls-model=initial-exec)
target_link_options(plumb_cuda_shim PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(plumb_cuda_shim PRIVATE ${includes})
target_include_directories(plumb_cuda_shim SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

file(GLOB sources CONFIGURE_DEPENDS double/*.cpp)
add_library(plumb_cuda_double OBJECT)
plumb_sources(plumb_cuda_double ${sources})
plumb_configure(plumb_cuda_double)
target_compile_options(plumb_cuda_double PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(plumb_cuda_double PRIVATE ${includes})
target_link_libraries(plumb_cuda_double PUBLIC plumb_nvidia fmt::fmt)

# These come first, so the linker never looks in plumb_kernels for nvcc's kernels or for NVIDIA's functions.
set(in_place_of_a_gpu plumb_cuda_double plumb_cuda_shim)

if(PLUMB_SANITIZE)
  # These spend their time in the double's products, or repeat a kernel in another precision or fusion. The others
  # still run every kernel of ours, in 32 and 16 bits.
  set(slow Catalogue.* Small/* *_tf32 *_mixed_fp16 */conv_*_to_* */conv3x3_* */matmul_* */random_* */linear_7x530_*
           */small_cnn_* *_between_relus_* *_plus_input_* LongSum.* GpuRewrites.* *LargeConvolution*)
endif()
# The library path has the same sums.
list(APPEND slow LongSum.*/cuda_library)
plumb_tests(cuda ${in_place_of_a_gpu} plumb_models plumb_kernels FULL ${slow})
plumb_sources(cuda_tests ../kernels/along_axes_test.cpp ../kernels/attention_test.cpp
              ../kernels/elementwise_test.cpp ../kernels/long_sums_test.cpp ../kernels/pitfalls_test.cpp)

add_executable(plumb-double)
target_link_libraries(plumb-double PRIVATE ${in_place_of_a_gpu} plumb_command)
set_target_properties(plumb-double PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
