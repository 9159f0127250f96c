#include "stoker/text/sentence_piece_file.h"

#include <cmath>
#include <cstdint>
#include <string_view>

#include "stoker/base/stable_file.h"
#include "stoker/base/strings.h"
#include "stoker/text/file_errors.h"

namespace stoker::text {
namespace {

/// Finding a piece's merges takes time quadratic in its size. Trained pieces have 16 characters.
constexpr size_t kLongestPiece = 512;

[[noreturn]] void refuse_protobuf() {
  throw ModelError("the file is damaged, or is not a SentencePiece model");
}

std::string_view take_bytes(std::string_view& message, uint64_t count) {
  if (count > message.size()) refuse_protobuf();
  const std::string_view taken = message.substr(0, count);
  message.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& message) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(message, 1)[0]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  refuse_protobuf();
}

/// A field of a protobuf message, which has either an `integer` or `bytes`.
struct ProtobufField {
  uint64_t number = 0;
  int32_t integer = 0;
  std::string_view bytes = {};
};

ProtobufField take_field(std::string_view& message) {
  const uint64_t tag = take_varint(message);
  const uint64_t number = tag >> 3;
  switch (tag & 7) {
    case 0:
      return {.number = number, .integer = static_cast<int32_t>(take_varint(message))};
    case 1:
      return {.number = number, .bytes = take_bytes(message, 8)};
    case 2:
      return {.number = number, .bytes = take_bytes(message, take_varint(message))};
    case 5:
      return {.number = number, .bytes = take_bytes(message, 4)};
    default:
      refuse_protobuf();
  }
}

SentencePieceFile::ScoredPiece parse_scored_piece(std::string_view message) {
  SentencePieceFile::ScoredPiece piece;
  while (!message.empty()) {
    auto [number, integer, bytes] = take_field(message);
    if (number == 1) piece.text = bytes;
    if (number == 2) take_bytes(bytes, 4).copy(reinterpret_cast<char*>(&piece.score), 4);
    if (number == 3) piece.type = static_cast<SentencePieceFile::PieceType>(integer);
  }
  if (piece.text.empty() || !is_utf8(piece.text) || !std::isfinite(piece.score)) refuse_protobuf();
  if (piece.text.size() > kLongestPiece) {
    throw ModelError("a piece of more than {} bytes is not supported", kLongestPiece);
  }
  return piece;
}

void parse_trainer_spec(std::string_view message, SentencePieceFile& model) {
  while (!message.empty()) {
    const auto [number, integer, bytes] = take_field(message);
    if (number == 3) model.model_type = static_cast<SentencePieceFile::ModelType>(integer);
    if (number == 35) model.byte_fallback = integer != 0;
    if (number == 40) model.unk.id = integer;
    if (number == 41) model.bos.id = integer;
    if (number == 42) model.eos.id = integer;
    if (number == 45) model.unk.text = bytes;
    if (number == 46) model.bos.text = bytes;
    if (number == 47) model.eos.text = bytes;
  }
  if (!is_utf8(model.unk.text) || !is_utf8(model.bos.text) || !is_utf8(model.eos.text)) {
    refuse_protobuf();
  }
}

void parse_normalizer_spec(std::string_view message, SentencePieceFile& model) {
  while (!message.empty()) {
    const auto [number, integer, bytes] = take_field(message);
    if (number == 2) model.precompiled_charsmap = bytes;
    if (number == 3) model.add_dummy_prefix = integer != 0;
    if (number == 4) model.remove_extra_whitespaces = integer != 0;
    if (number == 5) model.escape_whitespaces = integer != 0;
  }
}

}  // namespace

SentencePieceFile read_sentence_piece_file(const std::filesystem::path& file) {
  const StableFile opened(file);
  std::string_view message = opened.load(opened.bytes());
  return naming_file(file, [&] {
    SentencePieceFile model;
    bool is_whole = false;  // The pieces come first, so a file that was cut short may parse.
    while (!message.empty()) {
      const ProtobufField field = take_field(message);
      if (field.number == 1) model.pieces.push_back(parse_scored_piece(field.bytes));
      if (field.number == 2) parse_trainer_spec(field.bytes, model);
      if (field.number == 3) parse_normalizer_spec(field.bytes, model);
      is_whole = is_whole || field.number == 3;
    }
    if (model.pieces.empty() || !is_whole) refuse_protobuf();
    return model;
  });
}

}  // namespace stoker::text
