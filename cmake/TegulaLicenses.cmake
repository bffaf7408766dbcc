# tegula_install_licenses(<destination> <component>)
#
# Installs the notices of the libraries that libtegula links statically, as the
# packages that supplied them state them.
function(tegula_install_licenses destination component)
  foreach(library llvm-22-dev libzstd-dev zlib1g-dev)
    file(GLOB notices "/usr/share/doc/${library}/copyright")
    string(REGEX REPLACE "^(lib)?([a-z]+).*" "\\2" name "${library}")
    if(notices)
      list(GET notices 0 notice)
      file(REAL_PATH "${notice}" notice)
      install(FILES "${notice}" DESTINATION "${destination}" RENAME "${name}.txt"
        COMPONENT ${component})
    else()
      message(WARNING "The licence of ${name} was not found. Add it before you "
                      "distribute this build.")
    endif()
  endforeach()
endfunction()
