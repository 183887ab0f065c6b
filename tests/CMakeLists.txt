find_package(GTest REQUIRED)

# Makes NAME_tests from every source in the current folder, linked with the targets that follow the name.
# The tests that match a pattern after FULL are run apart from the others, with the label `full`.
function(plumb_tests name)
  cmake_parse_arguments(ARG "" "" "FULL" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests)
  plumb_sources(${name}_tests ${sources})
  plumb_configure(${name}_tests)
  # Tests check results, so compile time matters more than their speed.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/kernels/src
                             ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name}_tests PRIVATE ${ARG_UNPARSED_ARGUMENTS} fmt::fmt GTest::gmock_main)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  list(JOIN ARG_FULL ":" patterns)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=*-${patterns})
  if(patterns)
    add_test(NAME ${name}_full COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=${patterns})
    set_tests_properties(${name}_full PROPERTIES LABELS full)
  endif()
endfunction()

foreach(folder core kernels layers data optim distributed ranks models linking bench fuzz)
  add_subdirectory(${folder})
endforeach()
if(TARGET plumb_microkernels)
  add_subdirectory(microkernels)
endif()
if(PLUMB_WITH_CUDA)
  add_subdirectory(cuda)
  add_subdirectory(cudnn)
else()
  # The sanitize preset names it.
  add_custom_target(cuda_tests)
endif()
add_subdirectory(parity)
