# The functions with which each folder declares its code.

# Code that includes MLIR shares one precompiled header, so it shares these flags.
# It spends its time inside MLIR's own optimized archives: -O2 would buy little.
set(TEGULA_PCH_FLAGS -O1 -fno-exceptions)
if(TEGULA_SANITIZE)
  # Optimizing instrumented code is slow, and can remove the access that is wrong.
  set(TEGULA_PCH_FLAGS -O0 -fno-exceptions)
endif()

file(STRINGS "${PROJECT_SOURCE_DIR}/cmake/PrecompiledHeaders.txt" headers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/PrecompiledHeaders.txt)
list(TRANSFORM headers REPLACE ".+" "<\\0>")
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(TegulaPrecompiled OBJECT "${PROJECT_BINARY_DIR}/Precompiled.cpp")
target_compile_options(TegulaPrecompiled PRIVATE ${TEGULA_PCH_FLAGS})
target_precompile_headers(TegulaPrecompiled PRIVATE ${headers})
# ccache hashes this file in place of the precompiled header, which holds paths.
file(CONFIGURE OUTPUT CMakeFiles/TegulaPrecompiled.dir/cmake_pch.hxx.pch.sum
  CONTENT "${LLVM_PACKAGE_VERSION} ${MLIR_DIR} ${headers}")

function(tegula_use_precompiled_header target)
  target_compile_options(${target} PRIVATE ${TEGULA_PCH_FLAGS})
  target_precompile_headers(${target} REUSE_FROM TegulaPrecompiled)
  # An executable would get -fPIE, which the header was not compiled with.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
endfunction()

# tegula_tablegen(<td> <output> <mlir-tblgen flag>...)
#
# Generates <output> beside <td>, a path below include/tegula, in the build tree.
# The next tegula_add_library of the same folder, and its dependents, wait for it.
function(tegula_tablegen td output)
  cmake_path(REPLACE_FILENAME td "${output}" OUTPUT_VARIABLE name)
  set(output "${PROJECT_BINARY_DIR}/include/tegula/${name}")
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  set(td "${PROJECT_SOURCE_DIR}/include/tegula/${td}")
  cmake_path(GET td PARENT_PATH td_folder)
  set(includes "${td_folder}" "${PROJECT_SOURCE_DIR}/include" ${MLIR_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND -I)
  add_custom_command(OUTPUT "${output}"
    COMMAND "${TEGULA_MLIR_TBLGEN}" ${ARGN} ${includes} "${td}"
            --write-if-changed -o "${output}" -d "${output}.d"
    DEPENDS "${td}" DEPFILE "${output}.d" COMMENT "Generating ${name}" VERBATIM)
  set(TEGULA_GENERATED ${TEGULA_GENERATED} "${output}" PARENT_SCOPE)
endfunction()

# tegula_add_library(<name> [NO_PCH] SOURCES <file>... [DEPENDS <library>...])
#
# Declares an object library. NO_PCH is for hot code that includes no MLIR: it is
# compiled with -O2 and with exceptions.
function(tegula_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_PCH "" "SOURCES;DEPENDS")
  if(NOT arg_SOURCES)
    add_library(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE ${arg_DEPENDS})
  else()
    add_library(${name} OBJECT ${arg_SOURCES})
    target_link_libraries(${name} PUBLIC ${arg_DEPENDS})
    # CMake passes objects on to direct dependents only; this makes it transitive.
    target_sources(${name} INTERFACE
      $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,OBJECT_LIBRARY>>:$<TARGET_OBJECTS:${name}>>)
    if(arg_NO_PCH)
      target_compile_options(${name} PRIVATE -O2)
    else()
      tegula_use_precompiled_header(${name})
    endif()
  endif()
  if(TEGULA_GENERATED)
    add_custom_target(${name}Generated DEPENDS ${TEGULA_GENERATED})
    add_dependencies(${name} ${name}Generated)
    set(TEGULA_GENERATED "" PARENT_SCOPE)
  endif()
endfunction()
