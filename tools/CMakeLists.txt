file(GLOB_RECURSE sources CONFIGURE_DEPENDS command/*.cpp)
# Parsing options takes no time to speak of, but optimising CLI11 does.
set_source_files_properties(command/command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
# Apart from the executable, so that the tests can link them with a double of the GPU.
add_library(plumb_command OBJECT)
plumb_sources(plumb_command ${sources})
plumb_configure(plumb_command)
# The library does the work, so compile time matters more than the command's own speed.
target_compile_options(plumb_command PRIVATE -O1)
target_compile_definitions(plumb_command PRIVATE PLUMB_VERSION="${PROJECT_VERSION}")
target_include_directories(plumb_command PRIVATE command)
target_link_libraries(plumb_command PRIVATE plumb_cli plumb_bench CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# It runs in every build, and rewrites the source only when the commit has changed.
set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
add_custom_target(plumb_commit BYPRODUCTS ${commit_source} COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
                  -DOUT=${commit_source} -P ${PROJECT_SOURCE_DIR}/cmake/Commit.cmake)
target_sources(plumb_command PRIVATE ${commit_source})
add_dependencies(plumb_command plumb_commit)
add_executable(plumb)
target_link_libraries(plumb PRIVATE plumb_command)

# The binary looks for this at ../libexec/plumb from itself. It takes a few sources, and not the engine with them.
file(GLOB sources CONFIGURE_DEPENDS transfer/*.cpp)
add_executable(plumb-transfer)
plumb_sources(plumb-transfer ${sources} ../bench/cli/exit_status.cpp ../bench/cli/text.cpp ../core/src/call_site.cpp
              ../core/src/files.cpp)
plumb_configure(plumb-transfer)
target_include_directories(plumb-transfer PRIVATE ../bench ../core/include)
target_link_libraries(plumb-transfer PRIVATE fmt::fmt CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto ZLIB::ZLIB
                      PkgConfig::libzip)
set_target_properties(plumb-transfer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/plumb)
add_dependencies(plumb plumb-transfer)

# The binary looks for the harness at ../share/plumb/harness from itself.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/plumb)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bench/harness ${PROJECT_BINARY_DIR}/share/plumb/harness SYMBOLIC)
