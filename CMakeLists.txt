cmake_minimum_required(VERSION 3.25)

list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/cmake")
include(TegulaChooseCompiler)

project(tegula VERSION 0.1.0 LANGUAGES C CXX)

option(TEGULA_BUILD_PYTHON "Build the Python module" ON)
option(TEGULA_BUILD_TESTS "Build tegula-opt, the tests and the examples" ON)
option(TEGULA_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

include(TegulaFlags)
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

if(TEGULA_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(pybind11 CONFIG REQUIRED)
  add_subdirectory(python/bindings)
endif()

if(TEGULA_BUILD_TESTS)
  add_subdirectory(tools/tegula-opt)
  add_subdirectory(test)
endif()
