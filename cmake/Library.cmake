# plumb::plumb: the folders from core/ to models/ as one library, shared or static. Both use the same objects.
set(folders core kernels layers data optim distributed models)
list(TRANSFORM folders PREPEND plumb_ OUTPUT_VARIABLE parts)
get_target_property(kernel_parts plumb_kernels PLUMB_PARTS)
list(APPEND parts ${kernel_parts})
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/include" OUTPUT_VARIABLE header_folders)
# plumb/plumb.h, which spans the folders.
list(APPEND header_folders ${PROJECT_SOURCE_DIR}/include)

# Whatever has code of its own. plumbConfig.cmake.in and plumb.pc.in name these too.
set(linked PkgConfig::OpenBLAS ${plumb_reader_libraries} Threads::Threads ${CMAKE_DL_LIBS})
get_target_property(fmt_type fmt::fmt TYPE)
set(PLUMB_LINKS_FMT OFF)
if(NOT fmt_type STREQUAL INTERFACE_LIBRARY)
  set(PLUMB_LINKS_FMT ON)
  list(APPEND linked fmt::fmt)
endif()
if(PLUMB_WITH_CUDA)
  list(APPEND linked CUDA::cudart_static)
endif()

add_library(plumb_shared SHARED ${objects})
add_library(plumb_static STATIC ${objects})
foreach(kind shared static)
  target_compile_features(plumb_${kind} PUBLIC cxx_std_20)
  target_include_directories(plumb_${kind} INTERFACE "$<BUILD_INTERFACE:${header_folders}>")
  target_link_libraries(plumb_${kind} PRIVATE ${linked})
  set_target_properties(plumb_${kind} PROPERTIES OUTPUT_NAME plumb EXPORT_NAME ${kind} LINKER_LANGUAGE CXX)
  add_library(plumb::${kind} ALIAS plumb_${kind})
endforeach()
set_target_properties(plumb_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(plumb_static INTERFACE ${keep_default_device})
# The CUDA runtime inside must not stand in for a program's own.
target_link_options(plumb_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)

if(PLUMB_STATIC)
  add_library(plumb::plumb ALIAS plumb_static)
else()
  add_library(plumb::plumb ALIAS plumb_shared)
endif()
