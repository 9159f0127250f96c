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
  uint64_t inode = 0;

  static FileStamp of(const struct stat& status);

  /// Whether the bytes of the file that was opened at `path` may differ from those at `earlier`.
  bool was_written_since(const FileStamp& earlier, const char* path) const;
};

/// Network and FUSE file systems can report another ctime for a file that nothing has touched.
bool has_exact_ctime(const char* path);

}  // namespace stoker
