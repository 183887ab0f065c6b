plumb_tests(distributed plumb_distributed)
target_include_directories(distributed_tests PRIVATE ${PROJECT_SOURCE_DIR}/distributed/src)
