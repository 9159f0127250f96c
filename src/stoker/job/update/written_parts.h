#pragma once

// The parts of one plan, or of one job of version 1, as their own records describe them.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/notify.h"
#include "stoker/job/update/manifest.h"

namespace stoker {

struct WrittenFile {
  ListedPart listed;
  PartRecord record;
  std::optional<PartIndex> index = {};

  StoredPart as_stored() const;
};

/// Each part's files.
using WrittenParts = std::map<PartStart, std::vector<WrittenFile>>;

/// The parts that are whole. Of several variants of one, it takes the first. A damaged file is
/// reported and left out. Throws OutputError for a part of a later release.
WrittenParts read_written_parts(const std::vector<ListedPart>& listed, const std::string& folder,
                                Storage& storage, const Notify& notify);

/// Returns a file that has no index, or null.
const WrittenFile* read_indexes(WrittenParts& parts, const std::string& folder, Storage& storage);

PartExtent extent_of(const std::vector<WrittenFile>& files);

/// Whether they hold every row of so many partitions.
bool tile(const WrittenParts& parts, int64_t partitions);

}  // namespace stoker
