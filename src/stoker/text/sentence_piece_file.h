#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stoker::text {

/// What transformers reads of a SentencePiece `.model`. The names and defaults are those of
/// sentencepiece_model.proto.
struct SentencePieceFile {
  enum class PieceType { kNormal = 1, kControl = 3, kUserDefined = 4 };
  enum class ModelType { kUnigram = 1, kBytePairs = 2 };

  struct ScoredPiece {
    std::string text;  ///< UTF-8, and not empty.
    float score = 0;
    PieceType type = PieceType::kNormal;
  };

  /// The token that a key of tokenizer_config.json has by default, unless the id is negative.
  struct NamedPiece {
    const char* key;
    int id;
    std::string text;
  };

  std::vector<ScoredPiece> pieces;  ///< By id. There is at least one.

  ModelType model_type = ModelType::kUnigram;
  bool byte_fallback = false;
  NamedPiece unk = {"unk_token", 0, "<unk>"};
  NamedPiece bos = {"bos_token", 1, "<s>"};
  NamedPiece eos = {"eos_token", 2, "</s>"};

  std::string precompiled_charsmap;
  bool add_dummy_prefix = true;
  bool remove_extra_whitespaces = true;
  bool escape_whitespaces = true;
};

/// Throws ModelError, naming the file.
SentencePieceFile read_sentence_piece_file(const std::filesystem::path& file);

}  // namespace stoker::text
