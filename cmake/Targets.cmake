# Compiler settings for our own targets. Only the language standard reaches a target's users.
function(plumb_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -fno-math-errno -fno-semantic-interposition
                         $<$<BOOL:${PLUMB_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports an overlap in every "text" + std::string.
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(PLUMB_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
  endif()
endfunction()

# Makes plumb_NAME from the current folder: every source under src/, with include/ as its public headers.
function(plumb_folder name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(plumb_${name} STATIC ${sources})
  plumb_configure(plumb_${name})
  target_compile_definitions(plumb_${name} PRIVATE PLUMB_OWN_SOURCE)
  target_include_directories(plumb_${name} PUBLIC include PRIVATE src)
  target_link_libraries(plumb_${name} PUBLIC ${ARG_USES} PRIVATE fmt::fmt ${ARG_PRIVATE})
endfunction()
