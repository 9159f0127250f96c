#pragma once

#include <memory>

#include "stoker/table/files/find_files.h"

namespace stoker {

/// A table with a row for each image file: its `path`, and a column for each `key=value` folder.
/// The requested column is the path too: it is the workers that read the files, many at once.
std::unique_ptr<InputTable> make_image_table(FoundInput input, const ReadContext& context);

}  // namespace stoker
