# The target tegula-reference writes the dialect and pass reference, as Markdown,
# to docs/ in the build tree. Being generated, it cannot go stale.

function(tegula_add_reference_page page td)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${page}")
  set(td "${PROJECT_SOURCE_DIR}/include/tegula/${td}")
  set(includes "${PROJECT_SOURCE_DIR}/include" ${MLIR_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND -I)
  add_custom_command(OUTPUT "${output}"
    COMMAND "${TEGULA_MLIR_TBLGEN}" ${ARGN} ${includes} "${td}" -o "${output}" -d "${output}.d"
    DEPENDS "${td}" DEPFILE "${output}.d" COMMENT "Generating docs/${page}" VERBATIM)
  set(pages ${pages} "${output}" PARENT_SCOPE)
endfunction()

tegula_add_reference_page(tile-dialect.md Dialect/Tile/TileOps.td -gen-dialect-doc -dialect=tile)
tegula_add_reference_page(hw-dialect.md Dialect/Hw/HwOps.td -gen-dialect-doc -dialect=hw)
tegula_add_reference_page(thread-dialect.md Dialect/Thread/ThreadOps.td -gen-dialect-doc -dialect=thread)
tegula_add_reference_page(passes.md Passes/Passes.td -gen-pass-doc)

add_custom_target(tegula-reference ALL DEPENDS ${pages})
