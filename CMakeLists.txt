cmake_minimum_required(VERSION 3.22)
project(plumb VERSION 0.1.0 LANGUAGES C CXX)

option(PLUMB_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLUMB_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PLUMB_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

# In dependency order: a folder may use only those before it.
foreach(folder core kernels layers data optim models bench tools bench/microkernels examples)
  add_subdirectory(${folder})
endforeach()

if(PLUMB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
