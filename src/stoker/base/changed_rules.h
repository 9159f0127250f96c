#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace stoker {

/// The rules that gave an input other rows, or a model other results, than the first release did.
/// Each is an entry of the job's fingerprint, so that a folder begun without it is refused and not
/// continued with different rows. Safe to use from several threads.
class ChangedRules {
 public:
  /// `rule` is a clause for the user, such as "Spark's streaming log says which files count". It is
  /// part of the stored format, so its words never change, and docs/part-format.md lists it. A rule
  /// must be noted while the input or the model is opened, and alike in every shard.
  void note(std::string rule) {
    const std::lock_guard lock(mutex_);
    rules_.insert(std::move(rule));
  }

  std::set<std::string> all() const {
    const std::lock_guard lock(mutex_);
    return rules_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::string> rules_;
};

}  // namespace stoker
