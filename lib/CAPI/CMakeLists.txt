tegula_add_library(TegulaSerialization
  SOURCES Serialization.cpp
  DEPENDS TegulaDriver
)

add_library(tegula SHARED
  Devices.cpp Errors.cpp Kernel.cpp Launch.cpp Simulate.cpp Version.cpp)
add_library(tegula::tegula ALIAS tegula)
target_compile_options(tegula PRIVATE -O2 -fno-exceptions)
set_source_files_properties(Version.cpp PROPERTIES
  COMPILE_DEFINITIONS TEGULA_VERSION="${PROJECT_VERSION}")
target_include_directories(tegula INTERFACE $<INSTALL_INTERFACE:include>)
target_link_libraries(tegula PRIVATE TegulaSerialization TegulaRuntime TegulaUpstream)

# The build id is tegula_build_hash(). Thread-local state and LLVM's globals have
# destructors in the library, so it is never unloaded.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(tegula PROPERTIES LINK_DEPENDS "${exports}")
target_link_options(tegula PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--build-id=sha1 LINKER:-z,nodelete)
if(NOT TEGULA_SANITIZE)
  target_link_options(tegula PRIVATE LINKER:--no-undefined)
endif()
