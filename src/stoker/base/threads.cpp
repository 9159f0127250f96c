#include "stoker/base/threads.h"

#include <exception>
#include <system_error>
#include <utility>

#include <sys/mman.h>

#include "stoker/base/error.h"

namespace stoker {

std::thread start_thread(std::function<void()> work) {
  constexpr size_t kStackAndSpareBytes = size_t{24} << 20;
  void* room = mmap(nullptr, kStackAndSpareBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    throw Error("out of memory for another thread; lower --threads or --lanes");
  munmap(room, kStackAndSpareBytes);
  try {
    return std::thread([work = std::move(work)] {
      // This allocates the thread's state for exceptions now, and not when std::bad_alloc needs it.
      [[maybe_unused]] const volatile int none = std::uncaught_exceptions();
      work();
    });
  } catch (const std::system_error& error) {
    throw Error("out of memory or of threads: {}; lower --threads or --lanes",
                error.code().message());
  }
}

}  // namespace stoker
