#include "interpreter.h"

#include <chrono>
#include <exception>
#include <thread>

#include "stoker/base/threads.h"

namespace stoker::python {
namespace {

constexpr std::chrono::milliseconds kSignalPoll{100};

/// Never lets the thread past its scope, unless it is told to.
struct Trap {
  bool open = false;
  ~Trap() {
    while (!open) pause();
  }
};

/// Apart from the destructor that calls it, so that unwinding meets the trap before `noexcept`.
[[gnu::noinline]] void retake_gil(PyThreadState* state) {
  Trap trap;
  PyEval_RestoreThread(state);
  trap.open = true;
}

}  // namespace

nb::object to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(text.begin(), std::ssize(text));
  if (!decoded) throw nb::python_error();
  return nb::steal(decoded);
}

std::string from_python(nb::handle text_or_path) {
  const nb::bytes bytes(nb::module_::import_("os").attr("fsencode")(text_or_path));
  return {bytes.c_str(), bytes.size()};
}

WithoutGil::~WithoutGil() { retake_gil(state_); }

void Caller::wait_for(const std::function<void()>& work) {
  std::exception_ptr work_failure;
  std::thread worker = start_thread([&] {
    try {
      const CancellationScope cancellable(cancellation_);
      work();
    } catch (...) {
      work_failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    ended_ = true;
    changed_.notify_all();
  });

  std::exception_ptr python_failure;
  while (true) {
    const std::function<void()>* request = nullptr;
    {
      const WithoutGil released;
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kSignalPoll, [this] { return ended_ || request_; });
      if (ended_) break;
      request = request_;
    }
    try {
      if (!python_failure && PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!python_failure && request) (*request)();
    } catch (const std::exception&) {
      python_failure = std::current_exception();
      cancellation_.request();
    }
    if (request) {
      const std::lock_guard lock(mutex_);
      request_ = nullptr;
      changed_.notify_all();
    }
  }
  worker.join();
  if (python_failure) std::rethrow_exception(python_failure);
  if (work_failure) std::rethrow_exception(work_failure);
}

void Caller::call(const std::function<void()>& function) {
  const std::lock_guard turn(one_request_);
  std::unique_lock lock(mutex_);
  request_ = &function;
  changed_.notify_all();
  changed_.wait(lock, [this] { return !request_; });
  cancellation_.throw_if_requested();
}

}  // namespace stoker::python
