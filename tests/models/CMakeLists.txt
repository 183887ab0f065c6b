plumb_tests(models plumb_models plumb_kernels)
