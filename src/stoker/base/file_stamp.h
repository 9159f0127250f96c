#pragma once

#include <cstdint>

#include <sys/stat.h>

namespace stoker {

/// What a file system says of a file that tells one version of it from another, without reading it.
struct FileStamp {
  int64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;   ///< The ctime, which no program can set back; 0 in an object store.
  uint64_t attributes = 0;  ///< Stands for the mode, the owners and the number of links.

  static FileStamp of(const struct stat& status) {
    const auto nanoseconds = [](const timespec& time) {
      return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 +
                                  time.tv_nsec);
    };
    return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim),
            (uint64_t{status.st_uid} << 32 | status.st_gid) ^
                (uint64_t{status.st_nlink} << 48 | uint64_t{status.st_mode} << 16)};
  }

  /// Whether the bytes may differ from those that the file had at `earlier`. A new ctime alone says
  /// so, unless chmod, chown, ln or rm accounts for it.
  bool was_written_since(const FileStamp& earlier) const {
    return size != earlier.size || modified_ns != earlier.modified_ns ||
           (changed_ns != earlier.changed_ns && attributes == earlier.attributes);
  }
};

}  // namespace stoker
