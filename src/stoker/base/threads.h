#pragma once

#include <functional>
#include <thread>

namespace stoker {

/// As std::thread's constructor, but it throws Error where memory or the limit on threads leaves no
/// room. glibc ends the process if a thread finds no memory for its thread-local data.
std::thread start_thread(std::function<void()> work);

}  // namespace stoker
