# These call NVIDIA's own libraries, in the ways that need no GPU.
plumb_tests(cudnn plumb_models plumb_kernels plumb_nvidia)
target_compile_definitions(cudnn_tests PRIVATE PLUMB_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
