#include "stoker/job/output/source_file.h"

#include "stoker/base/error.h"
#include "stoker/job/output/fingerprint.h"
#include "stoker/table/files/file_names.h"

namespace stoker {

bool SourceFile::has_version_of(const SourceFile& other) const {
  return size == other.size && modified_ns == other.modified_ns &&
         deletions_id == other.deletions_id &&
         (changed_ns == other.changed_ns || changed_ns == 0 || other.changed_ns == 0);
}

SourceFile SourceFiles::describe(const InputFile& input) const {
  SourceFile source{.root = {},
                    .name = input.relative_path,
                    .size = input.size,
                    .deletions_id = input.deletions_id};
  if (is_delta_) return source;
  source.root = full_path(input.path);
  if (source.root.ends_with(source.name))
    source.root.resize(source.root.size() - source.name.size());
  const FileStamp stamp = storage_.stamp_of(input.path);
  source.modified_ns = stamp.modified_ns;
  source.changed_ns = has_ctime_ ? stamp.changed_ns : 0;
  return source;
}

std::string sample_of(const InputFile& file, Storage& storage) {
  try {
    return sample_digest(file, /*allowance=*/8 << 10, storage);
  } catch (const InputError&) {
    return "";  // Reading its rows says what is wrong.
  }
}

}  // namespace stoker
