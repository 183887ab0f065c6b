plumb_tests(kernels plumb_kernels Threads::Threads PkgConfig::OpenBLAS)
target_include_directories(kernels_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels/src)

# The code that AVX-512 runs, in a form that any processor can.
plumb_simd(emulated emulated16 16 -O1)
target_sources(kernels_tests PRIVATE $<TARGET_OBJECTS:plumb_simd_emulated>)
