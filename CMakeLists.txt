cmake_minimum_required(VERSION 3.25)

list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/cmake")
include(TegulaChooseCompiler)

project(tegula VERSION 0.1.0 LANGUAGES C CXX)

option(TEGULA_BUILD_PYTHON "Build the Python module" ON)
option(TEGULA_BUILD_TESTS "Build tegula-opt, the tests and the examples" ON)
option(TEGULA_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(TEGULA_PREBUILT_LIBRARY "" CACHE FILEPATH
  "A libtegula.so of these sources; only the Python module is then built")

include(TegulaFlags)
include(TegulaLicenses)

if(TEGULA_PREBUILT_LIBRARY)
  add_library(tegula SHARED IMPORTED)
  set_target_properties(tegula PROPERTIES IMPORTED_LOCATION "${TEGULA_PREBUILT_LIBRARY}")
else()
  include(TegulaMLIR)
  include(TegulaLibrary)
  add_subdirectory(lib/Layout)
  add_subdirectory(dialects/Tile)
  add_subdirectory(dialects/Hw)
  add_subdirectory(lib/Analysis)
  add_subdirectory(passes)
  add_subdirectory(lib/Target)
  add_subdirectory(lib/Runtime)
  add_subdirectory(lib/Simulator)
  add_subdirectory(lib/CAPI)
  include(TegulaInstall)
endif()

if(TEGULA_BUILD_PYTHON)
  include(TegulaPython)
  add_subdirectory(python/bindings)
endif()

if(TEGULA_BUILD_TESTS)
  add_subdirectory(tools/tegula-opt)
  add_subdirectory(test)
  add_subdirectory(docs)
endif()
