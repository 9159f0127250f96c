#include "stoker/base/file_stamp.h"

#include <algorithm>
#include <array>

#include <linux/magic.h>
#include <sys/vfs.h>

namespace stoker {
namespace {

int64_t stamp_nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

bool has_exact_ctime(const char* path) {
  constexpr auto kLocal = std::to_array<int64_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  struct statfs system{};
  return statfs(path, &system) == 0 && std::ranges::count(kLocal, system.f_type) > 0;
}

FileStamp FileStamp::of(const struct stat& status) {
  return {.size = status.st_size,
          .modified_ns = stamp_nanoseconds(status.st_mtim),
          .changed_ns = stamp_nanoseconds(status.st_ctim),
          .attributes = (uint64_t{status.st_uid} << 32 | status.st_gid) ^
                        (uint64_t{status.st_nlink} << 48 | uint64_t{status.st_mode} << 16),
          .inode = status.st_ino};
}

bool FileStamp::was_written_since(const FileStamp& earlier, const char* path) const {
  if (size != earlier.size || modified_ns != earlier.modified_ns) return true;
  // A new ctime alone is a write whose mtime was put back, unless chmod, chown, ln, rm or mv
  // accounts for it.
  if (changed_ns == earlier.changed_ns || attributes != earlier.attributes) return false;
  struct stat at_path{};
  return stat(path, &at_path) == 0 && at_path.st_ino == inode && has_exact_ctime(path);
}

}  // namespace stoker
