add_executable(tegula-opt tegula-opt.cpp)
tegula_use_precompiled_header(tegula-opt)
target_link_libraries(tegula-opt PRIVATE TegulaDriver TegulaUpstream MLIROptLib)
