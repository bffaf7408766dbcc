# Prefers clang, whose precompiled headers make the build ten times faster.
# CMAKE_CXX_COMPILER selects another compiler. So does CXX, except under pip, which
# sets it to whatever built Python.
if(NOT DEFINED CMAKE_CXX_COMPILER AND (DEFINED SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(TEGULA_CLANG clang-22)
  find_program(TEGULA_CLANGXX clang++-22)
  if(TEGULA_CLANG AND TEGULA_CLANGXX)
    set(CMAKE_C_COMPILER "${TEGULA_CLANG}" CACHE FILEPATH "C compiler")
    set(CMAKE_CXX_COMPILER "${TEGULA_CLANGXX}" CACHE FILEPATH "C++ compiler")
  endif()
endif()
