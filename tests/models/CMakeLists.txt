plumb_tests(models plumb_models plumb_kernels)
target_sources(models_tests PRIVATE ../support/allocations.cpp)
