plumb_tests(core plumb_kernels dlpack::dlpack)
