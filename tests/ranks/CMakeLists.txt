add_library(slow_clock MODULE slow_clock.cpp)
plumb_configure(slow_clock)
set_target_properties(slow_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
