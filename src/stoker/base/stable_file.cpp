#include "stoker/base/stable_file.h"

#include <new>

#include <fcntl.h>
#include <sys/mman.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/error.h"

namespace stoker {

StableFile::StableFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.number(), &status) != 0) {
    throw ModelError("{}: {}", path_.string(), system_reason());
  }
  if (!S_ISREG(status.st_mode)) throw ModelError("{} is not a regular file", path_.string());
  stamp_ = FileStamp::of(status);
  if (stamp_.size == 0) return;

  is_loaded_ = std::vector<std::atomic<bool>>(ceil_div(bytes().size(), kBlockBytes));
  void* memory = mmap(nullptr, stamp_.size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, stamp_.size, MADV_NOHUGEPAGE);  // Or one row of a table would take 2 MiB.
  memory_ = static_cast<char*>(memory);
}

StableFile::~StableFile() {
  if (memory_ != nullptr) munmap(memory_, stamp_.size);
}

std::string_view StableFile::load(std::string_view piece) const {
  if (piece.empty()) return piece;
  const size_t begin = piece.data() - memory_;
  const size_t end = ceil_div(begin + piece.size(), kBlockBytes);
  for (size_t block = begin / kBlockBytes; block < end; ++block) {
    if (is_loaded_[block].load(std::memory_order_acquire)) continue;
    const std::lock_guard lock(loading_);
    size_t stop = block;
    while (stop < end && !is_loaded_[stop]) ++stop;
    read(bytes().substr(block * kBlockBytes, (stop - block) * kBlockBytes),
         memory_ + block * kBlockBytes);
    for (size_t done = block; done < stop; ++done) is_loaded_[done] = true;
  }
  return piece;
}

void StableFile::read(std::string_view piece, void* out) const {
  size_t done = 0;
  while (done < piece.size()) {
    const ssize_t more = pread(descriptor_.number(), static_cast<char*>(out) + done,
                               piece.size() - done, &piece[done] - memory_);
    if (more == 0) break;
    if (more > 0) {
      done += more;
    } else if (errno != EINTR) {
      throw ModelError("{}: {}", path_.string(), system_reason());
    }
  }
  // A write sets the file's times before it changes a byte, so looking afterwards is enough.
  struct stat status{};
  if (done < piece.size() || fstat(descriptor_.number(), &status) != 0 ||
      FileStamp::of(status).was_written_since(stamp_, path_.c_str())) {
    throw ModelError(
        "{} has changed since the model was loaded; load a copy that nothing writes to",
        path_.string());
  }
}

}  // namespace stoker
