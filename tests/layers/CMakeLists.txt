plumb_tests(layers plumb_layers plumb_kernels)
