tegula_add_python_module(_core
  Interpreter.cpp
  Launching.cpp
  Library.cpp
  Module.cpp
  launcher/Cache.cpp
  launcher/Call.cpp
  launcher/DLPack.cpp
  launcher/Grid.cpp
  launcher/Launcher.cpp
  launcher/Layers.cpp
  launcher/Specialization.cpp
  launcher/Tensors.cpp
  launcher/Torch.cpp)
target_link_libraries(_core PRIVATE ${CMAKE_DL_LIBS})
