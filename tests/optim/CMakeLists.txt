plumb_tests(optim plumb_models plumb_kernels)
