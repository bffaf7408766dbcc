//===- Interpreter.h - Living beside the Python interpreter -----*- C++ -*-===//
//
// Helpers for CPython's C interface, and for leaving and entering the
// interpreter safely while it may be shutting down.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_INTERPRETER_H
#define TEGULA_PYTHON_INTERPRETER_H

#include <pybind11/pybind11.h>

#include <unistd.h>

namespace tegula::python {

namespace py = pybind11;

/// Takes the result of a CPython function that returns a new reference.
inline py::object steal(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Checks the result of a CPython function that returns -1 on failure.
inline void checkPython(int result) {
  if (result < 0)
    throw py::error_already_set();
}

/// Returns a string that is never freed, for a function-local static.
inline PyObject *intern(const char *text) {
  return steal(PyUnicode_InternFromString(text)).release().ptr();
}

/// Calls a CPython function that may have to wait for the GIL. At exit, Python
/// before 3.14 ends a daemon thread there by unwinding its stack, which would
/// run our destructors without the GIL. Such a thread sleeps here instead.
template <typename Function, typename... Arguments>
auto enterPython(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    while (true)
      pause();
  }
}

template <typename... Arguments>
py::object callPython(py::handle function, Arguments &&...arguments) {
  py::tuple packed = py::make_tuple(std::forward<Arguments>(arguments)...);
  return steal(enterPython(PyObject_CallObject, function.ptr(), packed.ptr()));
}

/// Gives up the GIL for a call into the library that may take long. The process
/// waits a little for such calls before it destroys the library's globals.
class WithoutGil {
public:
  WithoutGil();
  WithoutGil(const WithoutGil &) = delete;
  ~WithoutGil();

private:
  PyThreadState *thread;
};

/// The `should_stop` of such a call. It stops the main thread when a signal
/// handler raises, and leaves the exception set. It stops others at exit.
bool shouldStop(void *context);

/// Registers what `WithoutGil` needs at exit and at a fork.
void watchInterpreter();

} // namespace tegula::python

#endif // TEGULA_PYTHON_INTERPRETER_H
