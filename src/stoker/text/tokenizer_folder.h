#pragma once

#include <filesystem>
#include <vector>

#include "stoker/text/tokenizer_spec.h"

namespace stoker::text {

/// Puts a spec together from the files in a model's folder, as the AutoTokenizer of
/// transformers 5 does, and appends the files that it read to `files`. Throws ModelError.
TokenizerSpec read_tokenizer_folder(const std::filesystem::path& folder,
                                    std::vector<std::filesystem::path>& files);

}  // namespace stoker::text
