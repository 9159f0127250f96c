#include "stoker/task/decoder_rows.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace stoker {
namespace {

class DecoderPreparer final : public Preparer {
 public:
  DecoderPreparer(const Model& model, std::unique_ptr<Preparer> preparer)
      : model_(model), preparer_(std::move(preparer)) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    PreparedRows given = preparer_->prepare(inputs);
    PreparedRows rows;
    rows.tokens().unpooled_tokens = given.tokens().unpooled_tokens;
    rows.tokens().prefix = given.tokens().prefix;
    rows.errors = std::move(given.errors);
    rows.truncated_rows = std::move(given.truncated_rows);
    for (int64_t row = 0; row < given.rows(); ++row) {
      if (const char* fault = find_fault(given, row)) {
        rows.errors.push_back({row, fault});
        std::erase(rows.truncated_rows, row);
      } else {
        copy_row(given, row, rows);
      }
      rows.first_sequence.push_back(rows.tokens().sequences());
    }
    std::ranges::sort(rows.errors, {}, &RowError::row);
    return rows;
  }

 private:
  const char* find_fault(const PreparedRows& rows, int64_t row) const {
    const Transformer& transformer = model_.transformer;
    for (int at = rows.first_sequence[row]; at < rows.first_sequence[row + 1]; ++at) {
      const std::span<const int32_t> ids = rows.tokens().sequence(at);
      if (std::ranges::max(ids) >= transformer.embeddings.words.rows) {
        return "the text has a token that the model has no embedding for";
      }
      if (ids.back() == model_.closing_padding_id && !transformer.attention().mask.causal) {
        return "the tokens end with pad_token_id, which a classifier with two-way attention "
               "cannot leave out; try --engine torch";
      }
    }
    return nullptr;
  }

  /// Under a causal mask, leaving out the closing padding changes no token before it.
  void copy_row(const PreparedRows& given, int64_t row, PreparedRows& rows) const {
    TokenBatch& batch = rows.tokens();
    for (int at = given.first_sequence[row]; at < given.first_sequence[row + 1]; ++at) {
      std::span<const int32_t> ids = given.tokens().sequence(at);
      while (ids.size() > 1 && ids.back() == model_.closing_padding_id) {
        ids = ids.first(ids.size() - 1);
      }
      batch.ids.insert(batch.ids.end(), ids.begin(), ids.end());
      batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
      if (at < std::ssize(given.text_tokens)) rows.text_tokens.push_back(given.text_tokens[at]);
    }
  }

  const Model& model_;
  std::unique_ptr<Preparer> preparer_;
};

}  // namespace

std::unique_ptr<Preparer> fitting_decoder(const Model& model, std::unique_ptr<Preparer> preparer) {
  const Tensor& words = model.transformer.embeddings.words;
  const bool lacks_tokens = words && model.tokenizer->vocabulary_size() > words.rows;
  if (!lacks_tokens && !model.closing_padding_id) return preparer;
  return std::make_unique<DecoderPreparer>(model, std::move(preparer));
}

}  // namespace stoker
