#pragma once

// A forked child has only the thread that forked, so a lock that another thread held is never
// released there. Arrow, oneDNN and libstdc++ have locks for the whole process: libstdc++ takes one
// whenever Arrow fetches a column, for pyarrow too. So a fork waits until no thread is in such
// code.
//
// Neither side waits for more than a few seconds, since the other may be waiting for it in turn.

namespace stoker {

/// Says whether the process may fork while this thread is in the scope. Scopes nest. Going from
/// kSafe to kUnsafe waits for a fork that is under way, so do not hold the GIL then.
class ForkScope {
 public:
  enum class Kind {
    kSafe,    ///< As outside any scope: for waits, and for users' code.
    kUnsafe,  ///< For short work that may take such a lock.
  };

  explicit ForkScope(Kind kind);
  ~ForkScope();
  ForkScope(const ForkScope&) = delete;
  ForkScope& operator=(const ForkScope&) = delete;

 private:
  Kind outer_;
};

/// Waits until no thread is in an unsafe scope, and keeps them out until `after_fork_in_parent`.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace stoker
