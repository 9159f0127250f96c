#include "stoker/text/sentence_piece_conversion.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/error.h"

namespace stoker::text {
namespace {

using PieceType = SentencePieceFile::PieceType;
using ScoredPieces = std::vector<SentencePieceFile::ScoredPiece>;

void require_kind(const SentencePieceFile& file, WordModel::Kind kind) {
  using enum SentencePieceFile::ModelType;
  const bool is_unigram = kind == WordModel::Kind::kUnigram;
  if (file.model_type != (is_unigram ? kUnigram : kBytePairs)) {
    throw ModelError("the tokenizer's class is supported only with a model_type of {}",
                     is_unigram ? "unigram" : "bpe");
  }
}

Vocabulary index_pieces(const ScoredPieces& pieces) {
  std::vector<Vocabulary::Entry> entries;
  entries.reserve(pieces.size());
  for (const auto& piece : pieces) entries.push_back({piece.text, checked_id(entries.size())});
  return Vocabulary(entries);
}

/// T5's sentinel tokens, in the order of their ids.
ScoredPieces sentinel_pieces(const TokenizerConfig& config) {
  constexpr int64_t kMostSentinels = 100'000;
  const int64_t count = config.fields.value("extra_ids", int64_t{100});
  if (count > kMostSentinels) throw ModelError("extra_ids is over {}", kMostSentinels);
  ScoredPieces pieces;
  for (int64_t i = count; i > 0; --i) pieces.push_back({fmt::format("<extra_id_{}>", i - 1)});
  return pieces;
}

/// Puts in the tokens that a class's models have besides the file's pieces.
void add_class_pieces(const TokenizerConfig& config, ScoredPieces& pieces) {
  const auto named = [&](const char* key) { return config.special_token(key).content; };
  const auto replace_first = [&](size_t count, const ScoredPieces& first) {
    pieces.erase(pieces.begin(), pieces.begin() + std::min(count, pieces.size()));
    pieces.insert(pieces.begin(), first.begin(), first.end());
    pieces.push_back({named("mask_token")});
  };
  const ClassSteps steps = config.tokenizer_class->steps;
  if (steps == ClassSteps::kXlmRoberta) {
    replace_first(
        3,
        {{named("bos_token")}, {named("pad_token")}, {named("eos_token")}, {named("unk_token")}});
  } else if (steps == ClassSteps::kCamembert) {
    replace_first(1, {{"<s>NOTUSED"},
                      {named("pad_token")},
                      {"</s>NOTUSED"},
                      {named("unk_token")},
                      {"<unk>NOTUSED", -100}});
  } else if (steps == ClassSteps::kT5) {
    const ScoredPieces sentinels = sentinel_pieces(config);
    pieces.insert(pieces.end(), sentinels.begin(), sentinels.end());
  }
}

/// Makes a merge of each way to cut a piece into two others. A class ranks them by id. With
/// `by_score`, they are ranked as SentencePiece does it, and only normal pieces take part.
void derive_merges(const ScoredPieces& pieces, bool by_score, WordModel& model) {
  std::vector<int32_t> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  if (by_score) {
    std::ranges::stable_sort(order, {}, [&](int32_t id) { return -pieces[id].score; });
  }
  const auto takes_part = [&](int32_t id) {
    return !by_score || pieces[id].type == PieceType::kNormal;
  };
  std::vector<std::pair<std::string_view, std::string_view>> merges;
  for (const int32_t id : order) {
    if (!takes_part(id)) continue;
    const std::string_view text = pieces[id].text;
    model.vocabulary.for_each_match(text, 0, Vocabulary::kRoot, [&](Piece left) {
      const auto right = model.vocabulary.find(text.substr(left.end));
      if (right && takes_part(left.id) && takes_part(*right)) {
        merges.emplace_back(text.substr(0, left.end), text.substr(left.end));
      }
    });
  }
  model.merges = MergeTable(merges.size());
  uint32_t rank = 0;
  for (const auto& [left, right] : merges) add_merge(left, right, rank++, model);
}

/// A listed token gives its name to the piece with its id, unless an unlisted piece has that name.
void rename_pieces(const NumberedTokens& listed, ScoredPieces& pieces) {
  const Vocabulary before = index_pieces(pieces);
  for (const auto& [id, token] : listed) {
    const auto owner = before.find(token.content);
    if (id >= 0 && id < std::ssize(pieces) && (!owner || listed.contains(*owner))) {
      pieces[id].text = token.content;
    }
  }
}

/// Whether there are user-defined pieces. The reference splits them off after Metaspace, where we
/// have no splits, so each must be an added token that leaves none for that step to find.
bool check_user_defined_pieces(const SentencePieceFile& file, const NumberedTokens& listed) {
  bool found = false;
  for (int64_t id = 0; id < std::ssize(file.pieces); ++id) {
    const auto& [text, score, type] = file.pieces[id];
    if (type != PieceType::kUserDefined) continue;
    const auto token = listed.find(id);
    if (token == listed.end() || token->second.content != text || token->second.single_word ||
        text.find(kMetaspace) != std::string::npos || !file.precompiled_charsmap.empty()) {
      throw ModelError("the user-defined piece '{}' is not supported without tokenizer.json", text);
    }
    found = true;
  }
  return found;
}

}  // namespace

TokenizerSpec convert_for_class(SentencePieceFile file, const TokenizerConfig& config) {
  TokenizerSpec spec;
  WordModel& model = spec.model;
  model.kind = config.tokenizer_class->kind;
  require_kind(file, model.kind);
  add_class_pieces(config, file.pieces);
  model.vocabulary = index_pieces(file.pieces);
  if (model.kind == WordModel::Kind::kBytePairs) {
    derive_merges(file.pieces, /*by_score=*/false, model);
  } else {
    for (const auto& piece : file.pieces) model.scores.push_back(piece.score);
  }
  if (!file.precompiled_charsmap.empty()) {
    spec.normalizers = {character_map_normalizer(file.precompiled_charsmap)};
  }
  return spec;
}

TokenizerSpec convert_without_class(SentencePieceFile file, TokenizerConfig& config,
                                    NumberedTokens& listed) {
  TokenizerSpec spec;
  WordModel& model = spec.model;
  model.kind = WordModel::Kind::kBytePairs;
  require_kind(file, model.kind);
  rename_pieces(listed, file.pieces);
  model.vocabulary = index_pieces(file.pieces);
  derive_merges(file.pieces, /*by_score=*/true, model);
  model.unknown_id = find_unknown_id(model, file.unk.text);
  model.byte_pairs = {.byte_fallback = file.byte_fallback,
                      .fuses_unknown = true,
                      .ignores_merges = check_user_defined_pieces(file, listed)};

  const std::string metaspace(kMetaspace);
  std::vector<Normalizer>& steps = spec.normalizers;
  if (!file.precompiled_charsmap.empty()) {
    steps.push_back(character_map_normalizer(file.precompiled_charsmap));
  }
  if (file.remove_extra_whitespaces) {
    steps.push_back(pattern_replacer(regex_pattern(R"(\A +| +\z)"), ""));
    steps.push_back(space_run_replacer(" "));
  }
  if (file.escape_whitespaces) steps.push_back(text_replacer(" ", metaspace));
  if (file.add_dummy_prefix) {
    const bool legacy = config.flag("legacy", true);
    // Metaspace adds no prefix to a text that has one, but SentencePiece does.
    if (legacy) {
      steps.push_back(pattern_replacer(regex_pattern("\\A" + metaspace), metaspace + metaspace));
    }
    spec.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kUnsplitMetaspace,
                          .prefix_space = true,
                          .prefix_first_only = !legacy};
    for (auto& [id, token] : listed) token.normalized = false;
  }
  for (const auto& [key, id, text] : {file.unk, file.bos, file.eos}) {
    if (id >= 0) config.fields.emplace(key, text);
  }
  return spec;
}

std::vector<AddedToken> implied_special_tokens(const SentencePieceFile& file,
                                               const TokenizerConfig& config) {
  const TokenizerClass* known = config.tokenizer_class;
  const bool takes_user_defined = known && known->kind == WordModel::Kind::kBytePairs;
  std::vector<AddedToken> tokens;
  for (const auto& [text, score, type] : file.pieces) {
    if (type == PieceType::kControl || (type == PieceType::kUserDefined && takes_user_defined)) {
      tokens.push_back({.content = text, .special = type == PieceType::kControl});
    }
  }
  if (known && known->steps == ClassSteps::kT5) {
    for (const auto& piece : sentinel_pieces(config)) tokens.push_back({.content = piece.text});
  }
  return tokens;
}

}  // namespace stoker::text
