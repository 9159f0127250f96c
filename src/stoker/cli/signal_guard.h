#pragma once

#include <csignal>
#include <functional>
#include <thread>

#include "stoker/base/cancellation.h"

namespace stoker::cli {

/// For its lifetime, SIGINT and SIGTERM request `cancellation`, and SIGPIPE is ignored. Work that
/// cannot poll, such as a download, must not outlast the request: if the guard is still there 0.7 s
/// after a signal, it calls `before_exit` on a thread of its own and ends the process with
/// status 1.
///
/// Only one may exist at a time.
class SignalGuard {
 public:
  SignalGuard(Cancellation& cancellation, std::function<void()> before_exit);
  ~SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;

 private:
  std::thread watchdog_;
  struct sigaction outer_interrupt_ = {};
  struct sigaction outer_terminate_ = {};
  struct sigaction outer_pipe_ = {};
};

}  // namespace stoker::cli
