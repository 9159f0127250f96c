#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "stoker/text/tokenizer_spec.h"

namespace stoker::text {

/// Puts a spec together from the files in a model's folder, as the AutoTokenizer of
/// transformers 5 does, and appends the files that it read to `files`. Throws ModelError.
TokenizerSpec read_tokenizer_folder(const std::filesystem::path& folder,
                                    std::vector<std::filesystem::path>& files);

/// `stoker::load_tokenizer`, which also adds the spec's rules to `changed_rules`.
std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder,
                                                const TokenizerOptions& options,
                                                std::set<std::string>& changed_rules);

}  // namespace stoker::text
