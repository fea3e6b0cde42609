#include "signals.h"

#include "late_threads.h"
#include "python_operators.h"

#include <c10/util/ScopeExit.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace eccl {
namespace {

// Taking the GIL can cost milliseconds, so only a call that has blocked for this long takes it.
constexpr Milliseconds signal_interval(50);

struct BlockedCall {
  Clock::time_point next_check;
  std::exception_ptr interruption;
  c10::function_ref<void()> when_idle;
};

thread_local BlockedCall *blocked_call = nullptr;

// Python runs pending signal handlers whenever it enters a function, and this operator is an empty
// Python function.
void check_signals() {
  call_python("eccl::check_signals", {});
}

bool is_main_thread() {
  return syscall(SYS_gettid) == getpid();
}

} // namespace

ecclResult_t interruptibly(c10::function_ref<ecclResult_t()> call,
                           c10::function_ref<void()> when_idle) {
  may_outlive_python = true;
  BlockedCall blocked{{}, nullptr, when_idle};
  // A signal handler may make calls too, so this function must nest.
  const auto restore = c10::make_scope_exit(
      [outer = std::exchange(blocked_call, &blocked)] { blocked_call = outer; });
  const ecclResult_t result = call();
  raise_if(blocked.interruption);
  return result;
}

bool wait_interruptibly(Clock::time_point deadline,
                        c10::function_ref<bool(Clock::time_point)> wait_until) {
  may_outlive_python = true;
  const bool has_handlers = is_main_thread();
  const Milliseconds step = has_handlers ? signal_interval : std::chrono::hours(1);
  while (!wait_until(std::min(deadline, Clock::now() + step))) {
    if (Clock::now() >= deadline)
      return false;
    if (has_handlers)
      check_signals();
  }
  return true;
}

int run_signal_handlers(void * /*unused*/) {
  BlockedCall *blocked = blocked_call;
  if (blocked == nullptr)
    return 0;
  // Cancelling a send or receive fails only its pair, so the batch's other pairs are cancelled too.
  if (blocked->interruption)
    return 1;
  if (blocked->when_idle)
    blocked->when_idle();
  const auto now = Clock::now();
  if (now < blocked->next_check)
    return 0;
  const bool is_first_call = blocked->next_check == Clock::time_point();
  blocked->next_check = now + signal_interval;
  if (is_first_call || !is_main_thread())
    return 0;
  try {
    check_signals();
    return 0;
  } catch (const std::exception &) {
    blocked->interruption = std::current_exception();
    return 1;
  }
}

} // namespace eccl
