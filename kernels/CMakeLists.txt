plumb_folder(kernels USES plumb_core PRIVATE Threads::Threads PkgConfig::OpenBLAS Eigen3::Eigen EXCLUDE "/simd/")
# The one reference against the order of the folders: core calls default_device(), which is defined here.
target_link_libraries(plumb_core INTERFACE $<LINK_ONLY:plumb_kernels>)
