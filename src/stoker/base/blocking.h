#pragma once

#include "stoker/base/forks.h"

namespace stoker {

/// What a thread does with its core while it waits for storage. The pipeline installs one on each
/// of its threads, so that another stage can compute meanwhile and the wait is accounted for.
class BlockingObserver {
 public:
  virtual ~BlockingObserver() = default;
  virtual void before_blocking() noexcept = 0;
  virtual void after_blocking() noexcept = 0;

  /// This thread's observer, or null.
  static inline thread_local BlockingObserver* current = nullptr;
};

/// Marks a scope in which the thread waits for a disk, a network or another program. Scopes nest.
/// Coming back can mean waiting for a free core, so put it around large transfers only.
class BlockingScope {
 public:
  BlockingScope() : observer_(BlockingObserver::current) {
    BlockingObserver::current = nullptr;
    if (observer_) observer_->before_blocking();
  }
  ~BlockingScope() {
    if (observer_) observer_->after_blocking();
    BlockingObserver::current = observer_;
  }
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;

 private:
  ForkScope may_fork_{ForkScope::Kind::kSafe};
  BlockingObserver* observer_;
};

}  // namespace stoker
