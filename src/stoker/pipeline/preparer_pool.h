#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "stoker/pipeline/pipeline.h"

namespace stoker {

/// A preparer for each branch, for one thread at a time. Like tokenizers share their work.
struct Preparers {
  explicit Preparers(std::span<const std::shared_ptr<const Task>> tasks) {
    for (const auto& task : tasks) by_branch.push_back(task->make_preparer(encoders));
  }

  SharedEncoders encoders;
  std::vector<std::unique_ptr<Preparer>> by_branch;
};

/// Lends out preparers, so that their caches outlast batches and runs. Thread-safe.
class PreparerPool {
 public:
  explicit PreparerPool(std::span<const Branch> branches) {
    for (const Branch& branch : branches) tasks_.push_back(branch.task);
  }

  const std::vector<std::shared_ptr<const Task>>& tasks() const { return tasks_; }

  /// Calls `work` with preparers that no other thread has meanwhile.
  void lend(const std::function<void(Preparers&)>& work) {
    std::unique_ptr<Preparers> preparers;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      preparers = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!preparers) preparers = std::make_unique<Preparers>(tasks_);
    work(*preparers);
    preparers->encoders.forget();
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(preparers));
  }

 private:
  std::vector<std::shared_ptr<const Task>> tasks_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Preparers>> idle_;
};

}  // namespace stoker
