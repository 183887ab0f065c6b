find_package(GTest REQUIRED)

# Makes NAME_tests from every source in the current folder, linked with the targets that follow the name.
function(plumb_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  plumb_configure(${name}_tests)
  # Tests check results, so compile time matters more than their speed.
  target_compile_options(${name}_tests PRIVATE -O1)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/kernels/src)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} fmt::fmt GTest::gmock_main)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

foreach(folder core kernels layers data optim models bench)
  add_subdirectory(${folder})
endforeach()
if(PLUMB_WITH_CUDA)
  add_subdirectory(cuda)
  add_subdirectory(cudnn)
else()
  # The sanitize preset names it.
  add_custom_target(cuda_tests)
endif()
