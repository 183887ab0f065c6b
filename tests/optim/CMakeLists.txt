plumb_tests(optim plumb_models plumb_kernels)
target_compile_definitions(optim_tests PRIVATE PLUMB_STATE_V1="${CMAKE_CURRENT_SOURCE_DIR}/state-v1")
