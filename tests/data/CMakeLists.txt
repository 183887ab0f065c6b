plumb_tests(data plumb_data ZLIB::ZLIB)
target_sources(data_tests PRIVATE ../kernels/allocations.cpp)
