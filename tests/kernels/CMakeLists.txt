if(PLUMB_SANITIZE)
  # These run the same float32 kernels again, or only the reference.
  set(slow GradientCase.* *InOtherPrecisions* *StepMatches* LongSum.*)
endif()
plumb_tests(kernels plumb_kernels Threads::Threads PkgConfig::OpenBLAS FULL ${slow})
target_sources(kernels_tests PRIVATE ../support/allocations.cpp)

# The code that AVX-512 runs, in a form that any processor can.
plumb_simd(emulated emulated16 16 -O1)
plumb_pairs(emulated emulated16 16 -O1)
target_sources(kernels_tests PRIVATE $<TARGET_OBJECTS:plumb_simd_emulated> $<TARGET_OBJECTS:plumb_pairs_emulated>)

# The linker keeps any one copy of an inline function. Were it AVX-512's, other processors would crash on it.
if(TARGET plumb_simd_avx512)
  add_test(NAME simd_symbols COMMAND_EXPAND_LISTS
           COMMAND ${CMAKE_NM} --demangle --defined-only $<TARGET_OBJECTS:plumb_simd_avx512> $<TARGET_OBJECTS:plumb_simd_avx2>
                   $<TARGET_OBJECTS:plumb_pairs_avx512_bf16>)
  set_tests_properties(simd_symbols PROPERTIES FAIL_REGULAR_EXPRESSION " W ")
  # Eigen has such functions, and each must name its own build.
  foreach(isa avx2 avx512)
    add_test(NAME eigen_symbols_${isa}
             COMMAND sh -c "${CMAKE_NM} --defined-only $<TARGET_OBJECTS:plumb_library_${isa}> | grep -v -e 'W .*${isa}'")
    set_tests_properties(eigen_symbols_${isa} PROPERTIES FAIL_REGULAR_EXPRESSION " W ")
  endforeach()
endif()
