#pragma once

// Static embeddings, as model2vec and sentence-transformers' StaticEmbedding module save them. A
// text's vector is the mean of its tokens' rows in one table, so there are no layers.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "stoker/model/model.h"
#include "stoker/model/safetensors.h"

namespace stoker {

struct StaticEmbeddings {
  /// A token adds `weight` times a row of the table.
  struct Token {
    int32_t row = kLeftOut;
    float weight = 1;
  };

  /// The row of a token that does not count in the mean. The mean of none is zeros.
  static constexpr int32_t kLeftOut = -1;

  std::vector<Token> tokens;  ///< By id, for every id that the tokenizer gives.
  StoredTensor table;         ///< [rows, width], not yet read.
  const StableFile* file = nullptr;

  int64_t values() const { return table.shape[0] * table.shape[1]; }

  /// The table's rows, end to end. The Model must still be alive.
  std::vector<float> read_table() const;
};

bool holds_static_model(const std::filesystem::path& folder);

/// As `load_model`, for such a folder.
std::shared_ptr<const Model> load_static_model(const std::filesystem::path& folder,
                                               const ModelOptions& options);

}  // namespace stoker
