file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_executable(plumb ${sources})
plumb_configure(plumb)
target_compile_definitions(plumb PRIVATE PLUMB_VERSION="${PROJECT_VERSION}")
target_link_libraries(plumb PRIVATE plumb_bench plumb_kernels CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Parsing options takes no time to speak of, but optimising CLI11 does.
set_source_files_properties(src/command_line.cpp PROPERTIES COMPILE_OPTIONS -O1)

# `plumb compare` looks for the harness at ../share/plumb/harness from the binary.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/plumb)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bench/harness ${PROJECT_BINARY_DIR}/share/plumb/harness SYMBOLIC)
