plumb_tests(optim plumb_optim plumb_kernels)
