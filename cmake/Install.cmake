# What `cmake --install`, CPack and pip put in place.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS plumb_shared plumb_static EXPORT plumb INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
list(TRANSFORM header_folders APPEND /)
install(DIRECTORY ${header_folders} TYPE INCLUDE)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plumb)
install(EXPORT plumb NAMESPACE plumb:: FILE plumbTargets.cmake DESTINATION ${config_folder})
configure_file(cmake/plumbConfig.cmake.in plumbConfig.cmake @ONLY)
write_basic_package_version_file(plumbConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plumbConfig.cmake ${PROJECT_BINARY_DIR}/plumbConfigVersion.cmake
        DESTINATION ${config_folder})

# Paths go from the file's own folder, so that an unpacked archive works anywhere.
file(RELATIVE_PATH pc_to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_requires openblas zlib libpng libjpeg libwebpdemux libzip libutf8proc uchardet)
if(PLUMB_LINKS_FMT)
  list(APPEND pc_requires fmt)
endif()
list(JOIN pc_requires " " pc_requires)
if(PLUMB_WITH_CUDA)
  set(pc_cuda "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -ldl -lrt")
endif()
configure_file(cmake/plumb.pc.in plumb.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plumb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PLUMB_TOOLS)
  # The binary looks for the other two at these places from itself.
  install(TARGETS plumb DESTINATION bin)
  install(TARGETS plumb-transfer DESTINATION libexec/plumb)
  install(DIRECTORY bench/harness DESTINATION share/plumb PATTERN __pycache__ EXCLUDE)
endif()
install(DIRECTORY docs examples TYPE DOC)
install(FILES README.md CHANGELOG.md TYPE DOC)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Plumb project")
set(CPACK_PACKAGE_FILE_NAME plumb-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The first is for `plumb install` and `plumb compare`; the others are for linking statically, and pkg-config.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-venv pkg-config libopenblas-dev libfmt-dev zlib1g-dev libpng-dev
       libjpeg-dev libgif-dev libwebp-dev libzip-dev libbz2-dev libssl-dev libutf8proc-dev libuchardet-dev)
include(CPack)
