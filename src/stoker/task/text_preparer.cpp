#include "stoker/task/text_preparer.h"

#include <algorithm>
#include <vector>

#include <arrow/array/array_base.h>
#include <fmt/core.h>

#include "stoker/base/error.h"
#include "stoker/task/decoder_rows.h"
#include "stoker/task/result_columns.h"

namespace stoker {
namespace {

class TextPreparer final : public Preparer {
 public:
  TextPreparer(const Model& model, SharedEncoders& encoders, TextReading reading)
      : encoder_(encoders.encoder_for(*model.tokenizer, model.max_tokens, reading.with_spans)),
        max_tokens_(model.max_tokens),
        trailing_(model.tokenizer->trailing_special_tokens()),
        reading_(std::move(reading)) {
    if (!reading_.window_overlap) return;
    encoder_.encode(reading_.prompt.text, max_tokens_, opening_, nullptr);
    opening_.resize(opening_.size() - trailing_);
  }

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    const arrow::Array& column = *inputs.front();

    PreparedRows rows;
    if (reading_.with_spans) rows.texts = inputs.front();
    rows.tokens().unpooled_tokens = reading_.prompt.unpooled_tokens;
    rows.tokens().prefix = reading_.prompt.ids;
    rows.tokens().offsets.reserve(column.length() + 1);
    rows.first_sequence.reserve(column.length() + 1);
    add_text_rows(column, rows, [&](int64_t row, auto text) { add(row, text, rows); });
    return rows;
  }

 private:
  void add(int64_t row, std::string_view text, PreparedRows& rows) {
    // A token can span the end of the prompt and the start of the text.
    if (!reading_.prompt.text.empty()) text = prompted_.assign(reading_.prompt.text).append(text);

    const bool was_cut =
        encoder_.encode(text, max_tokens_, rows.tokens().ids, if_wanted(rows.spans));
    if (was_cut && reading_.window_overlap) {
      drop_open_sequence(rows);
      add_windows(row, text, rows);
    } else if (!end_sequence(rows)) {
      rows.errors.push_back({row, "the text has no token of its own to pool"});
    } else if (was_cut) {
      rows.truncated_rows.push_back(row);
    }
  }

  void add_windows(int64_t row, std::string_view text, PreparedRows& rows) {
    std::vector<int32_t> ids;
    std::vector<TextSpan> spans;
    if (encoder_.encode(text, kMostTextTokens, ids, if_wanted(spans))) {
      rows.errors.push_back(
          {row, fmt::format("the text has over {} tokens; split it, or give --long truncate",
                            kMostTextTokens)});
      return;
    }
    const auto append = [&](int begin, int end) {
      rows.tokens().ids.insert(rows.tokens().ids.end(), ids.begin() + begin, ids.begin() + end);
      if (!spans.empty())
        rows.spans.insert(rows.spans.end(), spans.begin() + begin, spans.begin() + end);
    };
    const int text_begin = std::ranges::mismatch(ids, opening_).in1 - ids.begin();
    const int text_end = static_cast<int>(ids.size()) - trailing_;
    const int size = max_tokens_ - text_begin - trailing_;
    const int step = size - std::min(*reading_.window_overlap, size / 2);
    for (int begin = text_begin, end = begin; end < text_end; begin += step) {
      end = std::min(begin + size, text_end);
      append(0, text_begin);
      append(begin, end);
      append(text_end, text_end + trailing_);
      if (!end_sequence(rows)) continue;
      rows.text_tokens.resize(rows.tokens().sequences());
      rows.text_tokens.back() = end - begin;
    }
  }

  /// Makes a sequence of the tokens since the last one, unless none of them would be pooled.
  bool end_sequence(PreparedRows& rows) const {
    TokenBatch& batch = rows.tokens();
    const int32_t end = checked_offset(std::ssize(batch.ids));
    const bool is_pooled = end - batch.tokens() > batch.unpooled_tokens;
    is_pooled ? batch.offsets.push_back(end) : drop_open_sequence(rows);
    return is_pooled;
  }

  void drop_open_sequence(PreparedRows& rows) const {
    rows.tokens().ids.resize(rows.tokens().tokens());
    if (reading_.with_spans) rows.spans.resize(rows.tokens().tokens());
  }

  std::vector<TextSpan>* if_wanted(std::vector<TextSpan>& spans) const {
    return reading_.with_spans ? &spans : nullptr;
  }

  TextEncoder& encoder_;
  int max_tokens_;
  int trailing_;
  TextReading reading_;
  std::vector<int32_t> opening_;  ///< For windows: the leading special tokens and the prompt.
  std::string prompted_;
};

}  // namespace

std::string choose_prompt_text(const std::map<std::string, std::string>& saved,
                               const std::string& usual, const TaskOptions& options) {
  if (options.prompt) {
    if (options.prompt_name) throw UsageError("give --prompt or --prompt-name, not both");
    return *options.prompt;
  }
  if (!options.prompt_name) return usual;

  std::string names;
  for (const auto& [name, text] : saved) {
    if (name == *options.prompt_name) return text;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  throw UsageError("--prompt-name: the model has no prompt named '{}'; it has {}",
                   *options.prompt_name, names);
}

std::unique_ptr<Preparer> make_text_preparer(const Model& model, SharedEncoders& encoders,
                                             TextReading reading) {
  return fitting_decoder(model,
                         std::make_unique<TextPreparer>(model, encoders, std::move(reading)));
}

}  // namespace stoker
