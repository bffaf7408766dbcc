configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)

add_library(mock_cuda SHARED mock_driver/MockDriver.cpp mock_driver/MockMemory.cpp)
target_compile_options(mock_cuda PRIVATE -O1)

find_package(GTest REQUIRED)
add_subdirectory(api)
add_subdirectory(unit)
