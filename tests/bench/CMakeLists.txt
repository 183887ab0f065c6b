plumb_tests(bench plumb_bench plumb_kernels)
