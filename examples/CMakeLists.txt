# Also a project of its own, for an installed Plumb: cmake -S examples -B build-examples
cmake_minimum_required(VERSION 3.22)
project(plumb_examples CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(plumb REQUIRED)
  enable_testing()
endif()

foreach(example first_cnn sentiment_lstm autoencoder fine_tune gpt2 data_parallel)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE plumb::plumb)
  if(NOT PROJECT_IS_TOP_LEVEL)
    plumb_configure(${example})
  endif()
endforeach()

# Each fails unless it has learnt. fine_tune and gpt2 need a checkpoint, so the Python tests run them.
foreach(example first_cnn sentiment_lstm autoencoder data_parallel)
  add_test(NAME ${example} COMMAND ${example})
endforeach()

if(TARGET plumb_microkernels)
  add_executable(own_kernel own_kernel.cpp)
  plumb_configure(own_kernel)
  target_link_libraries(own_kernel PRIVATE plumb_microkernels)
endif()
