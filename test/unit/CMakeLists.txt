set(sources
  AxisFactsTest.cpp
  LayoutTest.cpp
  PtxFuzzTest.cpp
  SharedLayoutTest.cpp
)

if(sources)
  add_executable(tegula-unit-tests ${sources})
  tegula_use_precompiled_header(tegula-unit-tests)
  target_link_libraries(tegula-unit-tests PRIVATE
    TegulaAnalysis TegulaLayout TegulaSimulator TegulaUpstream GTest::gtest_main)
endif()
