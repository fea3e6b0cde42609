// The few functions of Python's stable ABI that the backend calls. Declaring them here spares the
// user Python's headers. extension.py makes a Python function of each FAST_FUNCTION.
#pragma once

#include <sys/types.h>

extern "C" {
struct PythonObject;
#pragma GCC visibility push(default)
void *PyEval_SaveThread();
void PyEval_RestoreThread(void *thread);
void *PyLong_AsVoidPtr(PythonObject *number);
PythonObject *PyLong_FromLong(long number);
PythonObject *Py_BuildValue(const char *format, ...);
#pragma GCC visibility pop
}

// Defines a METH_FASTCALL function, for calls on which an operator or ctypes would be too slow.
#define FAST_FUNCTION(name)                                                                        \
  extern "C" __attribute__((visibility("default"))) PythonObject *eccl_torch_##name(               \
      PythonObject * /*self*/, [[maybe_unused]] PythonObject *const *arguments, ssize_t /*count*/)
