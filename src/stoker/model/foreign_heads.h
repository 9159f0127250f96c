#pragma once

#include <filesystem>

#include "stoker/options/options.h"

namespace stoker {

/// Throws ModelError if the folder holds a classifier that another library keeps beside an
/// embedding model, as SetFit does, unless `asked` is to embed.
void refuse_foreign_head(const std::filesystem::path& folder, TaskKind asked);

}  // namespace stoker
