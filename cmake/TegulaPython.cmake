# Finds Python and pybind11, and puts the binaries where the package expects them.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)

# tegula_add_python_module(<name> <source>...)
#
# Declares an extension module of the package tegula. Outside a wheel it is written
# into the source package, so that a rebuild needs no install step.
function(tegula_add_python_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PRIVATE tegula)
  if(SKBUILD)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN")
    install(TARGETS ${name} LIBRARY DESTINATION tegula COMPONENT wheel)
  else()
    set_target_properties(${name} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/tegula")
  endif()
endfunction()

if(SKBUILD)
  set(stripped "${PROJECT_BINARY_DIR}/libtegula.so")
  add_custom_target(TegulaStripped ALL
    COMMAND "${CMAKE_STRIP}" -o "${stripped}" "$<TARGET_FILE:tegula>" VERBATIM)
  install(PROGRAMS "${stripped}" DESTINATION tegula COMPONENT wheel)
  install(FILES include/tegula/tegula.h DESTINATION tegula/include/tegula COMPONENT wheel)

  set(licenses "${SKBUILD_METADATA_DIR}/licenses")
  tegula_install_licenses("${licenses}" wheel)
  file(GLOB notice "${pybind11_DIR}/../../../../pybind11-*.dist-info/licenses/LICENSE")
  install(FILES ${notice} DESTINATION "${licenses}" RENAME pybind11.txt COMPONENT wheel)
endif()
