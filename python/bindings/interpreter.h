#pragma once

// Living with the Python interpreter: its lock, its signals, its forks and its strings.

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "stoker/base/cancellation.h"
#include "stoker/base/condition_variable.h"

namespace stoker::python {

namespace nb = nanobind;

/// Names and paths need not be UTF-8, so they cross as Python passes them to the operating system.
nb::object to_python(std::string_view text);
std::string from_python(nb::handle text_or_path);

using Strings = std::vector<std::string>;

/// Releases the GIL for a scope. A daemon thread that leaves the scope while Python is exiting
/// stays there, as in Python 3.14; earlier versions would unwind it, which aborts the process.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
};

/// Python's share of an object that has threads. Those do not exist in a forked child, so there
/// the object refuses to be used, and is never destroyed. Its members need the GIL.
template <class T>
class Threaded {
 public:
  explicit Threaded(std::shared_ptr<T> object) : object_(std::move(object)) {}
  Threaded(Threaded&&) noexcept = default;
  ~Threaded() { release(); }

  bool is_inherited() const { return getpid() != process_; }

  /// Let go of the result without the GIL, since its threads may be waiting for that.
  std::shared_ptr<T> share() const {
    if (is_inherited()) {
      throw UsageError(
          "a model cannot be used after a fork; load it in the new process, or pass it there by "
          "pickling, as multiprocessing does with arguments");
    }
    if (!object_) throw Cancelled();
    return object_;
  }

  /// Gives `function(object)`, called without the GIL.
  template <class Function>
  auto without_gil(const Function& function) const {
    std::shared_ptr<T> shared = share();
    const WithoutGil released;
    const std::shared_ptr<T> object = std::move(shared);
    return function(object);
  }

  void release() noexcept {
    if (!object_) return;
    if (is_inherited()) {
      alignas(std::shared_ptr<T>) std::byte never_destroyed[sizeof(object_)];
      new (never_destroyed) std::shared_ptr<T>(std::move(object_));
      return;
    }
    std::shared_ptr<T> last = std::move(object_);
    const WithoutGil released;
    last.reset();
  }

 private:
  std::shared_ptr<T> object_;
  pid_t process_ = getpid();
};

/// The Python thread that waits for a long piece of work. It runs signal handlers meanwhile, and
/// the Python code that the work needs, so that Ctrl-C reaches both.
class Caller {
 public:
  /// Runs `work` on a thread of its own, which has `cancellation` as its `thread_cancellation`. If
  /// Python raises meanwhile, the work is cancelled, and that is thrown once it has ended.
  void wait_for(const std::function<void()>& work);

  /// From any of the work's threads: runs `function` with the GIL. Throws Cancelled if it throws.
  void call(const std::function<void()>& function);

  const Cancellation& cancellation() const { return cancellation_; }

 private:
  Cancellation cancellation_;
  std::mutex one_request_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* request_ = nullptr;
  bool ended_ = false;
};

}  // namespace stoker::python

/// Strings cross by `to_python` and `from_python`, so nanobind/stl/string.h must not be included.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle text, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = stoker::python::from_python(text);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  }
};
