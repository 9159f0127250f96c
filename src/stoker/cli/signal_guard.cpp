#include "stoker/cli/signal_guard.h"

#include <atomic>
#include <chrono>
#include <utility>

#include <poll.h>
#include <semaphore.h>
#include <unistd.h>

#include "stoker/base/clock.h"
#include "stoker/base/threads.h"

namespace stoker::cli {
namespace {

constexpr double kGraceSeconds = 0.7;

/// What the handler requests; null once the guard is going.
std::atomic<Cancellation*> guarded = nullptr;

/// Wakes the watchdog. A POSIX semaphore, because a signal handler may post one.
sem_t signalled;

void on_stop_signal(int) {
  if (Cancellation* cancellation = guarded) cancellation->request();
  sem_post(&signalled);
}

void watch(const std::function<void()>& before_exit) {
  while (sem_wait(&signalled) != 0) {
  }
  for (const Stopwatch waited; waited.seconds() < kGraceSeconds;) {
    if (!guarded) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // A standard error that nobody reads must not keep the process alive.
  pollfd messages{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
  if (poll(&messages, 1, 0) > 0) before_exit();
  _exit(1);
}

void handle(int signal, void (*handler)(int), struct sigaction& outer) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, &outer);
}

}  // namespace

SignalGuard::SignalGuard(Cancellation& cancellation, std::function<void()> before_exit) {
  sem_init(&signalled, 0, 0);
  guarded = &cancellation;
  watchdog_ = start_thread([before_exit = std::move(before_exit)] { watch(before_exit); });
  handle(SIGINT, on_stop_signal, outer_interrupt_);
  handle(SIGTERM, on_stop_signal, outer_terminate_);
  handle(SIGPIPE, SIG_IGN, outer_pipe_);
}

SignalGuard::~SignalGuard() {
  sigaction(SIGINT, &outer_interrupt_, nullptr);
  sigaction(SIGTERM, &outer_terminate_, nullptr);
  sigaction(SIGPIPE, &outer_pipe_, nullptr);
  guarded = nullptr;
  sem_post(&signalled);
  watchdog_.join();
}

}  // namespace stoker::cli
