# `cmake --install` gives the C library, for find_package(tegula).

include(CMakePackageConfigHelpers)

install(TARGETS tegula EXPORT tegula LIBRARY DESTINATION lib)
install(FILES include/tegula/tegula.h DESTINATION include/tegula)
install(EXPORT tegula NAMESPACE tegula:: FILE tegula-config.cmake
  DESTINATION lib/cmake/tegula)
write_basic_package_version_file(tegula-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/tegula-config-version.cmake"
  DESTINATION lib/cmake/tegula)
install(FILES LICENSE DESTINATION share/doc/tegula)
tegula_install_licenses(share/doc/tegula Unspecified)
