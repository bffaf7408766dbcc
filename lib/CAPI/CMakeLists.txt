tegula_add_library(TegulaSerialization
  SOURCES Serialization.cpp
  DEPENDS TegulaDriver
)

# Generated launchers hold these headers, which the library returns as text.
foreach(header Abi/TensorMapEncoding Support/IntervalCheck)
  set(path "${PROJECT_SOURCE_DIR}/include/tegula/${header}.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  cmake_path(GET header FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"c(@text@)c\"" @ONLY)
endforeach()

add_library(tegula SHARED
  Devices.cpp Errors.cpp Exit.cpp Kernel.cpp Launch.cpp Simulate.cpp Toolchain.cpp Version.cpp)
add_library(tegula::tegula ALIAS tegula)
target_compile_options(tegula PRIVATE -O2 -fno-exceptions)
set_source_files_properties(Version.cpp PROPERTIES
  COMPILE_DEFINITIONS TEGULA_VERSION="${PROJECT_VERSION}")
target_include_directories(tegula
  PRIVATE "${CMAKE_CURRENT_BINARY_DIR}" INTERFACE $<INSTALL_INTERFACE:include>)
target_link_libraries(tegula PRIVATE TegulaSerialization TegulaRuntime TegulaUpstream)

# The build id is tegula_build_hash(). Thread-local state has destructors in the
# library, so it is never unloaded. Exit.cpp explains the wrapped function.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(tegula PROPERTIES LINK_DEPENDS "${exports}")
target_link_options(tegula PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--build-id=sha1 LINKER:-z,nodelete
  LINKER:--wrap=__cxa_atexit)
if(NOT TEGULA_SANITIZE)
  target_link_options(tegula PRIVATE LINKER:--no-undefined)
endif()
