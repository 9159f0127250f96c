#pragma once

// NVIDIA's libraries are opened when a GPU is first wanted, and never linked: stoker runs where
// there are none, and a process may fork before that moment.

#include <functional>
#include <string>
#include <vector>

#include "stoker/backend/cuda/optimizations.h"

namespace stoker::cuda {

/// Finds a function in an open library, or gives null.
using Symbols = std::function<void*(const char* name)>;

/// The kernels for one family of GPUs.
struct KernelCode {
  const void* fatbin = nullptr;  ///< Machine code, for some of them.
  const char* ptx = nullptr;     ///< What any driver from CUDA 12.0 on can compile, for all.
};

/// Empty in a build without the CUDA toolkit.
struct KernelImage {
  KernelCode turing;
  KernelCode later;
  KernelCode hopper;  ///< For sm_90 alone, whose own instructions no later GPU has.
  /// Of that toolkit. A driver of an older CUDA cannot load its machine code.
  int cuda_major = 12;

  bool empty() const { return later.ptx == nullptr; }
};

/// The build defines this in kernels/image.cpp or kernels/no_image.cpp.
KernelImage built_kernel_image();

/// Opens a library, for good, by its path or soname. Gives an empty function if there is no such
/// file, and throws DeviceError, with the loader's reason, for one that does not load.
Symbols open_shared_library(const std::string& file);

/// Where Python finds packages, in order; empty outside Python. The bindings set it at import.
std::vector<std::string>& python_package_folders();

/// What STOKER_CUDA_PROFILE names; empty if it is not set.
std::string profile_file_from_environment();

/// Everything that the back end takes from outside itself.
struct Platform {
  std::function<Symbols(const std::string& file)> open_library = open_shared_library;
  KernelImage kernels = built_kernel_image();
  std::vector<std::string> package_folders = python_package_folders();
  Optimizations optimizations = Optimizations::from_environment();
  std::string profile_file = profile_file_from_environment();
};

/// A C library whose functions give a status, which is 0 for success.
class Library {
 public:
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  /// Throws DeviceError if the library lacks it.
  void* find(const char* function) const;

  [[noreturn]] virtual void fail(const char* function, int status) const = 0;

 protected:
  Library(std::string name, Symbols symbols);

 private:
  std::string name_;
  Symbols symbols_;
};

template <class Signature>
class Function;

/// A member of a Library that calls one of its functions.
template <class Result, class... Arguments>
class Function<Result(Arguments...)> {
 public:
  Function(const Library& library, const char* name)
      : library_(library),
        name_(name),
        pointer_(reinterpret_cast<Result (*)(Arguments...)>(library.find(name))) {}

  /// Throws DeviceError unless it succeeds.
  void operator()(Arguments... arguments) const {
    if (const int status = attempt(arguments...); status != 0) library_.fail(name_, status);
  }

  Result attempt(Arguments... arguments) const { return pointer_(arguments...); }

  const char* name() const { return name_; }

 private:
  const Library& library_;
  const char* name_;
  Result (*pointer_)(Arguments...);
};

}  // namespace stoker::cuda
