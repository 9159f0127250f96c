#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/io/type_fwd.h>

#include "stoker/base/file_stamp.h"
#include "stoker/base/urls.h"

namespace stoker {

struct FileEntry {
  std::string path;
  int64_t size = 0;
  bool is_folder = false;
  FileStamp stamp = {};
};

/// The reason that is given for a file that was written to between two reads of one job.
inline constexpr std::string_view kChangedWhileRead =
    "the file changed while it was being read; run the job when nothing writes to it";

/// A file being written, which is invisible under its name until `publish`. Destroying it before
/// then discards it.
class PendingFile {
 public:
  virtual ~PendingFile() = default;

  /// Buffered. Closing it does not publish the file.
  virtual std::shared_ptr<arrow::io::OutputStream> stream() = 0;

  /// Makes the file durable and then visible, replacing any file of its name in one step.
  virtual void publish() = 0;
};

/// Every operation on tables' files goes through here, so that tests can fail each one. Paths are
/// as `canonical_path` gives them: local paths, or URLs of objects. Safe to use from several
/// threads. Failures throw InputError when reading and OutputError when changing, naming the path.
/// Waits are in a BlockingScope, those of the streams that it returns too.
class Storage {
 public:
  virtual ~Storage() = default;

  /// Nothing if the path does not exist. Follows links.
  virtual std::optional<FileEntry> find(const std::string& path) = 0;

  /// What a folder directly holds, hidden entries too, in byte order of the paths. A link that
  /// leads nowhere is listed as an empty file.
  virtual std::vector<FileEntry> list(const std::string& folder) = 0;

  virtual std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) = 0;

  /// Begins the file `path`, whose folder must exist.
  virtual std::unique_ptr<PendingFile> create(const std::string& path) = 0;

  /// Makes the folder and its parents, if they are missing.
  virtual void make_folder(const std::string& folder) = 0;

  /// Removes a file, if it exists, or a local folder, if it is empty.
  virtual void remove(const std::string& path) = 0;
};

/// The real storage: local files and object stores, told apart by each path.
std::shared_ptr<Storage> make_storage();

/// Storage on this machine's file systems, mounted ones included.
std::unique_ptr<Storage> make_local_storage();

std::string join_path(std::string_view folder, std::string_view name);

/// What follows the last slash.
std::string_view file_name_of(std::string_view path);

/// What precedes the last slash, or "." if there is none.
std::string folder_of(std::string_view path);

/// Where the storage has no nameless files, a killed process leaves its PendingFile behind under
/// a hidden name. For such a name, this gives the name that the file would have had.
std::optional<std::string_view> intended_name_of(std::string_view leftover_name);

}  // namespace stoker
