find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG 1.6.32 REQUIRED)
find_package(JPEG REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET GLOBAL openblas)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(libwebpdemux REQUIRED IMPORTED_TARGET GLOBAL libwebpdemux)
pkg_check_modules(libutf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(uchardet REQUIRED IMPORTED_TARGET GLOBAL uchardet)
# What the readers in data/ call.
set(plumb_reader_libraries ZLIB::ZLIB PNG::PNG JPEG::JPEG GIF::GIF PkgConfig::libwebpdemux PkgConfig::libzip
                           PkgConfig::libutf8proc PkgConfig::uchardet)

# Finds a small package. Where it is not installed, its headers come from a pinned tag, and make `target`.
function(plumb_small_package name target)
  cmake_parse_arguments(ARG "" "VERSION;REPOSITORY;TAG;HEADERS" "DEFINE" ${ARGN})
  find_package(${name} ${ARG_VERSION} QUIET NO_MODULE)
  set(${name}_VERSION ${${name}_VERSION} PARENT_SCOPE)
  if(TARGET ${target})
    return()
  endif()
  message(NOTICE "${name} is not installed, so it is fetched from ${ARG_REPOSITORY} at ${ARG_TAG}")
  include(FetchContent)
  # Its own build is not wanted, and this folder has none.
  FetchContent_Declare(plumb_${name} GIT_REPOSITORY ${ARG_REPOSITORY} GIT_TAG ${ARG_TAG} GIT_SHALLOW ON
                       GIT_SUBMODULES "" SOURCE_SUBDIR no-build)
  FetchContent_MakeAvailable(plumb_${name})
  FetchContent_GetProperties(plumb_${name} SOURCE_DIR folder)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder}/${ARG_HEADERS})
  target_compile_definitions(${target} INTERFACE ${ARG_DEFINE})
  set(${name}_VERSION ${ARG_TAG} PARENT_SCOPE)
endfunction()

plumb_small_package(fmt fmt::fmt VERSION 8 REPOSITORY https://github.com/fmtlib/fmt TAG 9.1.0 HEADERS include
                    DEFINE FMT_HEADER_ONLY)
plumb_small_package(Eigen3 Eigen3::Eigen VERSION 3.4 REPOSITORY https://gitlab.com/libeigen/eigen TAG 3.4.0 HEADERS .)
plumb_small_package(nlohmann_json nlohmann_json::nlohmann_json VERSION 3.10 REPOSITORY https://github.com/nlohmann/json
                    TAG v3.11.2 HEADERS include)
plumb_small_package(dlpack dlpack::dlpack REPOSITORY https://github.com/dmlc/dlpack TAG v0.6 HEADERS include)

if(PLUMB_TOOLS)
  find_package(CURL REQUIRED)
  find_package(LibArchive REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  plumb_small_package(CLI11 CLI11::CLI11 VERSION 2.1 REPOSITORY https://github.com/CLIUtils/CLI11 TAG v2.1.2
                      HEADERS include)
endif()
