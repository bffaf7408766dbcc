# These tests see the library as its users do, through tegula.h.
add_executable(tegula-api-tests
  CompileTest.cpp HostProcessTest.cpp LaunchTest.cpp SimulateTest.cpp Support.cpp)
target_link_libraries(tegula-api-tests PRIVATE tegula mock_cuda GTest::gtest)
