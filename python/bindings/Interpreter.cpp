//===- Interpreter.cpp - Living beside the Python interpreter -------------===//

#include "Interpreter.h"

#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <chrono>
#include <thread>

using namespace tegula::python;
using namespace std::chrono_literals;

static std::atomic<int> callsInFlight;

WithoutGil::WithoutGil() {
  ++callsInFlight;
  thread = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  --callsInFlight;
  enterPython(PyEval_RestoreThread, thread);
}

bool tegula::python::shouldStop(void * /*context*/) {
  if (syscall(SYS_gettid) != getpid())
    return !Py_IsInitialized();
  py::gil_scoped_acquire acquire;
  return PyErr_Occurred() || PyErr_CheckSignals() < 0;
}

/// The wait is bounded, because a call may be waiting for a GPU.
static void waitForDaemonThreads() {
  auto deadline = std::chrono::steady_clock::now() + 5s;
  while (callsInFlight > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

void tegula::python::watchInterpreter() {
  Py_AtExit(waitForDaemonThreads);
  pthread_atfork(nullptr, nullptr, [] { callsInFlight = 0; });
}
