#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace stoker {

/// What a message about one of a job's models begins with; nothing for a model without a name.
inline std::string model_prefix(std::string_view name) {
  return name.empty() ? "" : fmt::format("model {}: ", name);
}

/// The root of everything that stoker throws. A message is one sentence for the user, in lower case
/// with no full stop: it names the file, row or flag at fault and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}

  /// Says which of a job's models the message is about.
  void name_model(std::string_view name) {
    std::runtime_error::operator=(std::runtime_error(model_prefix(name) + what()));
    model_ = std::make_shared<const std::string>(name);
  }

  /// That name, or an empty one.
  std::string_view model() const { return model_ ? *model_ : std::string_view(); }

 private:
  std::shared_ptr<const std::string> model_;
};

/// The options are wrong or contradict each other. The command line exits with status 2.
class UsageError : public Error {
  using Error::Error;
};

/// An input is missing, damaged or ambiguous.
class InputError : public Error {
  using Error::Error;
};

/// A model is missing, damaged or not supported.
class ModelError : public Error {
  using Error::Error;
};

/// The device is missing, out of memory or faulty. Another machine may succeed.
class DeviceError : public Error {
  using Error::Error;
};

/// An allocation on a device failed. The device is still usable, and a smaller request may succeed.
class OutOfMemory : public DeviceError {
  using DeviceError::DeviceError;
};

/// The output cannot be written, or holds something that the job must not replace.
class OutputError : public Error {
  using Error::Error;
};

/// The work was stopped on request.
class Cancelled : public Error {
 public:
  Cancelled() : Error("interrupted") {}
};

/// Returns `work()`. Unless `name` is empty, its errors say that they are about that model.
auto naming_model(std::string_view name, const auto& work) {
  try {
    return work();
  } catch (const Cancelled&) {
    throw;
  } catch (Error& error) {
    if (!name.empty() && error.model().empty()) error.name_model(name);
    throw;
  }
}

}  // namespace stoker
