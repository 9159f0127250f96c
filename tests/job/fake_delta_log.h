#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "stoker/base/error.h"
#include "stoker/table/delta/delta_log.h"
#include "support/watched_storage.h"

namespace stoker::test {

/// A Delta table's log in memory. A commit is a compare-and-swap on the latest version.
class FakeDeltaLog {
 public:
  std::vector<DeltaSnapshot> versions;  ///< Not to be used while a job runs.

  /// The storage's `watch` hears of "read log" and "commit" too.
  DeltaLogHooks hooks(const WatchedStorage& storage) {
    const auto pass = [&storage](std::string_view operation, const std::string& folder) {
      if (!storage.watch(operation, folder))
        throw OutputError("cannot {} {}: {}", operation, folder, WatchedStorage::kReason);
    };
    return {.read =
                [this, pass](const std::string& folder) {
                  pass("read log", folder);
                  const std::lock_guard lock(mutex_);
                  return versions.empty() ? std::nullopt : std::optional(versions.back());
                },
            .check = [](const std::string&, const DeltaCommit&) {},
            .commit =
                [this, pass](const std::string& folder, const DeltaCommit& change) {
                  pass("commit", folder);
                  return commit(folder, change);
                }};
  }

  bool commit(const std::string& folder, const DeltaCommit& change) {
    const std::lock_guard lock(mutex_);
    if (change.read_version.value_or(-1) != std::ssize(versions) - 1) return false;
    DeltaSnapshot next{std::ssize(versions), change.generation};
    if (!versions.empty() && !change.layout.replaces_all) {
      next.files = versions.back().files;
      for (const std::string& path : change.removed) {
        const auto is_it = [&](const DeltaFile& file) { return file.path == path; };
        EXPECT_EQ(std::erase_if(next.files, is_it), 1) << path;
      }
    }
    next.files.insert(next.files.end(), change.added.begin(), change.added.end());
    versions.push_back(std::move(next));
    std::filesystem::create_directory(folder + "/_delta_log");
    return true;
  }

 private:
  std::mutex mutex_;
};

}  // namespace stoker::test
