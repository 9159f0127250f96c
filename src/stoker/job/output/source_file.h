#pragma once

#include <cstdint>
#include <string>

#include "stoker/table/input_table.h"
#include "stoker/table/storage/stable_storage.h"

namespace stoker {

/// One version of an input file, as an output remembers it.
struct SourceFile {
  std::string root;  ///< With `name`, its full path. Empty for a Delta table's.
  std::string name;  ///< Its `InputFile::relative_path`.
  int64_t size = 0;
  int64_t modified_ns = 0;  ///< 0 for a Delta table's, which never changes.
  int64_t changed_ns = 0;   ///< Also 0 where the file system's ctime cannot be trusted.
  std::string deletions_id = {};

  /// Of a few files, a hash of the first and last bytes. It tells an input that has moved from
  /// another whose files have the same names.
  std::string sample = {};

  bool is_kept = false;  ///< It has gone, and its rows were kept.
  int retries = 0;       ///< How many later runs have tried its failed rows again.

  std::string path() const { return root + name; }
  bool has_version_of(const SourceFile& other) const;
};

/// Describes an input's files as they are now, without opening them.
class SourceFiles {
 public:
  /// `storage` must outlive this. The input's `first` file shows what its file system can tell.
  SourceFiles(StableStorage& storage, const InputFile& first, bool is_delta)
      : storage_(storage), is_delta_(is_delta), has_ctime_(has_exact_ctime(first.path.c_str())) {}

  SourceFile describe(const InputFile& input) const;

 private:
  StableStorage& storage_;
  bool is_delta_;
  bool has_ctime_;
};

/// Whether this one of so many files gets a `sample`.
inline bool is_sampled(size_t file, size_t count) {
  return file == 0 || file == count / 2 || file + 1 == count;
}

/// Empty if the file cannot be read.
std::string sample_of(const InputFile& file, Storage& storage);

}  // namespace stoker
