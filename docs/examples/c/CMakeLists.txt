# Builds against an installed tegula:
#   cmake --install build --prefix PREFIX
#   cmake -S docs/examples/c -B example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build example
cmake_minimum_required(VERSION 3.25)
project(axpy C)

find_package(tegula REQUIRED)
add_executable(axpy axpy.c)
target_link_libraries(axpy PRIVATE tegula::tegula)
