#include "stoker/backend/cuda/library.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <dlfcn.h>

#include "stoker/base/error.h"

namespace stoker::cuda {

Symbols open_shared_library(const std::string& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return [library](const char* name) { return dlsym(library, name); };
  // The message starts with the file at fault, which may be one that this library needs.
  const std::string reason = dlerror();
  if (reason.starts_with(file + ":") && reason.ends_with(std::strerror(ENOENT))) return {};
  throw DeviceError("{} does not load: {}", file, reason);
}

std::string profile_file_from_environment() {
  const char* file = std::getenv("STOKER_CUDA_PROFILE");
  return file != nullptr ? file : "";
}

std::vector<std::string>& python_package_folders() {
  static std::vector<std::string> folders;
  return folders;
}

Library::Library(std::string name, Symbols symbols)
    : name_(std::move(name)), symbols_(std::move(symbols)) {}

void* Library::find(const char* function) const {
  void* found = symbols_(function);
  if (found == nullptr) throw DeviceError("{} is too old: it lacks {}", name_, function);
  return found;
}

}  // namespace stoker::cuda
