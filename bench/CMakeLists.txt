plumb_folder(bench USES plumb_models PRIVATE plumb_kernels nlohmann_json::nlohmann_json)

# What `plumb` and `plumb-kernels` share. They include it as "cli/NAME.h".
file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_library(plumb_cli STATIC)
plumb_sources(plumb_cli ${sources})
plumb_configure(plumb_cli)
target_compile_definitions(plumb_cli PUBLIC PLUMB_OWN_SOURCE)
target_include_directories(plumb_cli PUBLIC .)
target_link_libraries(plumb_cli PUBLIC plumb_models plumb_kernels PRIVATE fmt::fmt)

add_subdirectory(microkernels)
