#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "stoker/cli/cli.h"

int main(int count, char** arguments) {
  // As in Python: a write past `ulimit -f` then fails like any other, with a message.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  const int status = stoker::cli::main({arguments + (count > 0 ? 1 : 0), arguments + count}, {});
  if (status == 0) return 0;
  // Arrow's allocator crashes in its exit handler if it had no memory to start with.
  (void)std::fflush(nullptr);
  std::_Exit(status);
}
