#pragma once

// Files of an input that would give the same rows twice.

#include <vector>

#include "stoker/table/files/find_files.h"

namespace stoker {

/// Marks the files that links make others of `files` over again. Two links to one file outside the
/// input are two files: that is how caches such as the Hub's store files with equal contents.
std::vector<bool> find_linked_duplicates(const std::vector<FoundFile>& files);

/// Marks all but one of each set of files whose names differ only in their compression, such as
/// a.csv and a.csv.gz. Throws InputError unless they are known to hold the same bytes.
std::vector<bool> find_compressed_duplicates(const ReadContext& context,
                                             const std::vector<FoundFile>& files);

}  // namespace stoker
