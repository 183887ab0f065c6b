# plumb_fuzz: every libFuzzer target in one program. It takes the parsers and the little that they call, and
# the linker drops whatever in those sources would need the rest of the engine.
function(plumb_fuzzed folder)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/${folder}/src/\\0.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  plumb_sources(plumb_fuzz ${sources})
  target_include_directories(plumb_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/${folder}/include)
endfunction()

file(GLOB targets CONFIGURE_DEPENDS *.cpp)
if(PLUMB_FUZZ)
  add_executable(plumb_fuzz)
  plumb_fuzzed(core * ops/* passes/flow passes/views)
  plumb_fuzzed(layers weighted)
  plumb_fuzzed(data * */*)
  plumb_fuzzed(optim options)
  plumb_fuzzed(models json layer_shapes read_workload summary workload write_workload graph/arguments graph/check
               graph/functions graph/members graph/program graph/read_graph)
  target_compile_options(plumb_fuzz PRIVATE -fsanitize=fuzzer -fno-sanitize=vptr -ffunction-sections -fdata-sections
                         -Wno-deprecated-declarations)
  target_link_options(plumb_fuzz PRIVATE -fsanitize=fuzzer LINKER:--gc-sections LINKER:-z,start-stop-gc)
else()
  # The other tests' build only compiles the targets, so that they are linted and keep up with the parsers.
  add_library(plumb_fuzz OBJECT)
  target_compile_options(plumb_fuzz PRIVATE -O0)
  target_link_libraries(plumb_fuzz PRIVATE plumb_models)
endif()

plumb_sources(plumb_fuzz ${targets})
plumb_configure(plumb_fuzz)
target_compile_definitions(plumb_fuzz PRIVATE PLUMB_OWN_SOURCE _GLIBCXX_ASSERTIONS)
# A target names a private header by its path, such as "data/src/readers.h".
target_include_directories(plumb_fuzz PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/src
                           ${PROJECT_SOURCE_DIR}/data/src ${PROJECT_SOURCE_DIR}/models/src)
target_link_libraries(plumb_fuzz PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                      ${plumb_reader_libraries})
