# What `plumb` and `plumb-kernels` share.
set(support src/devices.cpp src/exit_status.cpp src/outputs.cpp src/shared_options.cpp src/text.cpp)
add_library(plumb_command_support STATIC ${support})
plumb_configure(plumb_command_support)
target_compile_definitions(plumb_command_support PUBLIC PLUMB_OWN_SOURCE)
target_include_directories(plumb_command_support INTERFACE src)
target_link_libraries(plumb_command_support PUBLIC plumb_models plumb_kernels PRIVATE fmt::fmt)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*.cpp)
list(REMOVE_ITEM sources ${support})
# Apart from the executable, so that the tests can link them with a double of the GPU.
add_library(plumb_command OBJECT ${sources})
plumb_configure(plumb_command)
target_compile_definitions(plumb_command PRIVATE PLUMB_VERSION="${PROJECT_VERSION}")
target_link_libraries(plumb_command PRIVATE plumb_command_support plumb_bench CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Parsing options takes no time to speak of, but optimising CLI11 does.
set_source_files_properties(src/command_line.cpp PROPERTIES COMPILE_OPTIONS -O1)
add_executable(plumb)
target_link_libraries(plumb PRIVATE plumb_command)

# The binary looks for this at ../libexec/plumb from itself.
file(GLOB sources CONFIGURE_DEPENDS transfer/*.cpp)
add_executable(plumb-transfer ${sources} src/exit_status.cpp src/text.cpp)
plumb_configure(plumb-transfer)
target_include_directories(plumb-transfer PRIVATE src)
target_link_libraries(plumb-transfer PRIVATE plumb_core fmt::fmt CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto
                      ZLIB::ZLIB)
set_target_properties(plumb-transfer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/plumb)
add_dependencies(plumb plumb-transfer)

# The binary looks for the harness at ../share/plumb/harness from itself.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/plumb)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bench/harness ${PROJECT_BINARY_DIR}/share/plumb/harness SYMBOLIC)
