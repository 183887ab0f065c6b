plumb_tests(data plumb_data plumb_kernels ZLIB::ZLIB)
target_sources(data_tests PRIVATE ../support/allocations.cpp)
