#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/array/array_base.h>

#include "stoker/base/strings.h"
#include "stoker/model/model.h"
#include "stoker/task/task.h"
#include "stoker/task/text_column.h"
#include "stoker/text/bad_text.h"

namespace stoker {

/// The most tokens that are ever read of one text.
inline constexpr int kMostTextTokens = 1 << 20;

inline constexpr const char* kNotUtf8 = "the text is not valid UTF-8";

/// Text that goes before every row's own.
struct Prompt {
  std::string text;
  int unpooled_tokens = 0;                               ///< As in TokenBatch.
  std::shared_ptr<const std::vector<int32_t>> ids = {};  ///< For `TokenBatch::prefix`.
};

/// `--prompt`, the one of `saved` that `--prompt-name` names, or else `usual`. Throws UsageError.
std::string choose_prompt_text(const std::map<std::string, std::string>& saved,
                               const std::string& usual, const TaskOptions& options);

/// How a row's text becomes sequences.
struct TextReading {
  Prompt prompt = {};

  /// If set, a long text is not cut but covered by windows that share this many tokens, or half of
  /// what the prompt leaves if that is less. Each has the special tokens and the prompt.
  std::optional<int> window_overlap = {};

  /// Whether to fill in `PreparedRows::texts` and `spans`.
  bool with_spans = false;
};

/// Calls `add`, which appends a row's sequences. A text that cannot be tokenized fails that row.
void add_or_fail_row(int64_t row, PreparedRows& rows, const auto& add) {
  try {
    add();
  } catch (const BadText& error) {
    rows.errors.push_back({row, error.what()});
  }
}

/// Makes `rows` of a column. `add(row, text)` appends the sequences of a row that has valid text.
void add_text_rows(const arrow::Array& column, PreparedRows& rows, const auto& add) {
  const TextReader read = make_text_reader(column);
  for (int64_t row = 0; row < column.length(); ++row) {
    const std::optional<std::string_view> text = read(row);
    if (text && is_utf8(*text)) {
      add_or_fail_row(row, rows, [&] { add(row, *text); });
    } else if (text) {
      rows.errors.push_back({row, kNotUtf8});
    }
    rows.first_sequence.push_back(rows.tokens().sequences());
  }
}

/// A preparer that makes sequences of each row's text, within the model's limit. Each sequence has
/// at least one token to pool; a row that would have none is an error row.
std::unique_ptr<Preparer> make_text_preparer(const Model& model, SharedEncoders& encoders,
                                             TextReading reading = {});

}  // namespace stoker
