// Builds and throws the backend's errors, which reach Python as torch.distributed.DistBackendError.
// All of the backend uses these functions. They keep no state.
#pragma once

#include <c10/util/Exception.h>
#include <eccl.h>

#include <exception>

namespace eccl {

// This is cold and apart, so that the checks on a call's path stay short.
template <class... Parts>
[[gnu::cold, gnu::noinline]] std::exception_ptr make_error(const Parts &...parts) {
  const c10::SourceLocation here{"eccl", __FILE__, __LINE__};
  return std::make_exception_ptr(c10::DistBackendError(here, c10::str(parts...)));
}

// Returns the error of the library call that this thread has just made, or null on success.
inline std::exception_ptr library_error(ecclResult_t result) {
  if (result == ecclSuccess)
    return nullptr;
  return make_error("ECCL ", ecclGetErrorString(result), " in ", ecclGetLastError(nullptr));
}

inline void raise_if(const std::exception_ptr &error) {
  if (error)
    std::rethrow_exception(error);
}

inline void check(ecclResult_t result) {
  raise_if(library_error(result));
}

template <class... Parts> void require(bool condition, const Parts &...parts) {
  if (!condition)
    std::rethrow_exception(make_error(parts...));
}

// Runs `task`, and returns its exception as a DistBackendError, or null on success.
template <class Run> std::exception_ptr catch_error(const char *what, const Run &task) {
  try {
    task();
    return nullptr;
  } catch (const c10::DistBackendError &) {
    return std::current_exception();
  } catch (const c10::Error &failure) {
    return make_error("ECCL could not ", what, ": ", failure.what_without_backtrace());
  } catch (const std::exception &failure) {
    return make_error("ECCL could not ", what, ": ", failure.what());
  }
}

} // namespace eccl
