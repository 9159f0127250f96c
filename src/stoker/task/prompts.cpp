#include "stoker/task/prompts.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/task/result_columns.h"
#include "stoker/task/text_preparer.h"
#include "stoker/text/tokenizer_spec.h"

namespace stoker {
namespace {

/// As Python's str.strip has it.
bool is_stripped(char32_t c) { return text::has(c, text::kSpace) || (c >= 0x1C && c <= 0x1F); }

struct PromptPiece {
  std::string_view text;
  bool is_data = false;
};

void strip_start(std::span<PromptPiece> pieces) {
  for (auto& [piece, is_data] : pieces) {
    for (size_t next = 0; !piece.empty(); piece.remove_prefix(std::exchange(next, 0))) {
      if (!is_stripped(text::next_character(piece, next))) return;
    }
  }
}

void strip_end(std::span<PromptPiece> pieces) {
  for (size_t index = pieces.size(); index-- > 0;) {
    for (std::string_view& piece = pieces[index].text; !piece.empty();) {
      const size_t last = text::character_start(piece, piece.size() - 1);
      if (!is_stripped(text::character_at(piece, last))) return;
      piece = piece.substr(0, last);
    }
  }
}

/// A template may build a marker from pieces, and has others in branches that were not rendered.
std::string markup_of(const ChatFormat& chat) {
  std::string markup = chat.source;
  for (const ChatFormat::Slot& slot : chat.slots) markup += slot.before;
  return markup + chat.closing;
}

size_t common_size(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

bool ends_with_ids(std::span<const int32_t> ids, std::span<const int32_t> end) {
  return ids.size() >= end.size() && std::ranges::equal(ids.last(end.size()), end);
}

std::vector<size_t> token_order(const std::vector<std::vector<int32_t>>& sequences) {
  std::vector<size_t> order(sequences.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return sequences[a] < sequences[b]; });
  return order;
}

int longest_of(const std::vector<std::vector<int32_t>>& sequences) {
  size_t longest = 0;
  for (const auto& ids : sequences) longest = std::max(longest, ids.size());
  return static_cast<int>(longest);
}

}  // namespace

class Prompts::RowPreparer final : public Preparer {
 public:
  explicit RowPreparer(const Prompts& prompts)
      : prompts_(prompts), encoder_(*prompts.model_.tokenizer, markup_of(prompts.recipe_.chat)) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    std::vector<TextReader> readers(prompts_.uses_.size());
    for (size_t input = 0; input < readers.size(); ++input) {
      readers[input] = make_text_reader(*inputs.at(input));
    }
    PreparedRows rows;
    rows.tokens().prefix = prompts_.prefix_;
    std::vector<std::string_view> values;
    for (int64_t row = 0; row < inputs.front()->length(); ++row) {
      values.clear();
      for (const TextReader& read : readers) {
        if (const std::optional<std::string_view> value = read(row)) values.push_back(*value);
      }
      if (values.size() == readers.size()) {
        add_or_fail_row(row, rows, [&] { add(row, values, rows); });
      }
      rows.first_sequence.push_back(rows.tokens().sequences());
    }
    return rows;
  }

 private:
  void add(int64_t row, Values values, PreparedRows& rows) {
    if (!std::ranges::all_of(values, is_utf8)) throw BadText("{}", kNotUtf8);
    const bool was_cut = encode_within_limit(values);
    if (common_start_.empty() && std::ranges::any_of(*suffixes_, &Ids::empty)) {
      throw BadText("the prompt has no token");
    }
    if (was_cut) rows.truncated_rows.push_back(row);
    TokenBatch& batch = rows.tokens();
    const auto append = [&](const Ids& ids) {
      batch.ids.insert(batch.ids.end(), ids.begin(), ids.end());
    };
    append(common_start_);
    size_t elided = 0;
    for (const size_t question : prompts_.question_order_) {
      const Ids& suffix = (*suffixes_)[question];
      append(suffix);
      for (const size_t index : prompts_.answer_order_) {
        const Ids& answer = prompts_.answers_[index];
        append(answer);
        batch.offsets.push_back(checked_offset(std::ssize(batch.ids)));
        if (answer.empty()) continue;
        batch.scored.push_back(static_cast<int32_t>(answer.size()));
        batch.elided.push_back(static_cast<int32_t>(elided));
        elided = common_start_.size() + suffix.size();
      }
      elided = common_start_.size();
    }
  }

  /// Returns whether a value was cut.
  bool encode_within_limit(Values values) {
    const size_t limit = prompts_.prompt_limit_;
    const auto is_small = [&](std::string_view value) { return value.size() <= 8 * limit; };
    const bool are_small = std::ranges::all_of(values, is_small);
    if (are_small && encode(values) <= 0) return false;

    std::vector<std::vector<size_t>> sizes;
    for (const std::string_view value : values) sizes.push_back(encoder_.cut_sizes(value, limit));
    const auto may_fit = [&](const auto& own) { return own.size() <= limit + 1; };
    if (!are_small && std::ranges::all_of(sizes, may_fit) && encode(values) <= 0) return false;

    // A value may have other tokens inside the prompt than alone. With no room, it surely fits.
    std::vector<std::string_view> cut(values.size());
    for (int room = prompts_.room_, excess = 1; excess > 0; room -= excess) {
      const std::vector<size_t> kept = share_room(sizes, room);
      for (size_t input = 0; input < cut.size(); ++input) {
        const size_t size = sizes[input][kept[input]];
        const bool keeps_end = prompts_.model_.tokenizer->truncates_left();
        cut[input] = values[input].substr(keeps_end ? values[input].size() - size : 0, size);
      }
      excess = encode(cut);
    }
    return true;
  }

  /// How many tokens each value keeps. They take one in turn, so the longest is the one cut.
  std::vector<size_t> share_room(const std::vector<std::vector<size_t>>& sizes, int room) const {
    std::vector<size_t> kept(sizes.size());
    if (prompts_.recipe_.spares_first && std::ssize(sizes.front()) <= room) {
      kept.front() = sizes.front().size() - 1;
      room -= static_cast<int>(kept.front());
    }
    for (int before = room + 1; room < before;) {
      before = room;
      for (size_t input = 0; input < kept.size(); ++input) {
        if (kept[input] + 1 == sizes[input].size() || room < prompts_.uses_[input]) continue;
        ++kept[input];
        room -= prompts_.uses_[input];
      }
    }
    return kept;
  }

  /// Sets `common_start_` and `suffixes_`, and returns by how many tokens the longest prompt is too
  /// long.
  int encode(Values values) {
    const auto prompt = [&](size_t question) {
      return prompts_.encode(encoder_, prompts_.fill(values, question));
    };
    common_start_ = prompt(0);
    suffixes_ = &prompts_.suffixes_;
    const Ids& anchored = prompts_.anchored_suffix_;
    if (!anchored.empty() && ends_with_ids(common_start_, anchored)) {
      common_start_.resize(common_start_.size() - suffixes_->front().size());
    } else {
      own_suffixes_ = {std::exchange(common_start_, {})};
      while (own_suffixes_.size() < suffixes_->size()) {
        own_suffixes_.push_back(prompt(own_suffixes_.size()));
      }
      suffixes_ = &own_suffixes_;
    }
    return static_cast<int>(common_start_.size()) + longest_of(*suffixes_) - prompts_.prompt_limit_;
  }

  const Prompts& prompts_;
  PromptEncoder encoder_;

  /// The row's prompt for each question is the common start, and then that question's suffix.
  Ids common_start_;
  const std::vector<Ids>* suffixes_ = nullptr;
  std::vector<Ids> own_suffixes_;
};

Prompts::Prompts(const Model& model, PromptRecipe recipe)
    : model_(model), recipe_(std::move(recipe)) {
  for (const PromptPart& part : std::views::join(recipe_.contents)) {
    if (part.kind != PromptPart::Kind::kValue) continue;
    uses_.resize(std::max<size_t>(uses_.size(), part.input + 1));
    ++uses_[part.input];
  }
  PromptEncoder encoder(*model.tokenizer, markup_of(recipe_.chat));
  try {
    const std::vector<std::string_view> samples(uses_.size(), "x");
    encode_answers(encoder, samples);
    encode_questions(encoder, samples);
  } catch (const BadText& error) {
    throw UsageError("{}: {}", recipe_.name, error.what());
  }
}

std::unique_ptr<Preparer> Prompts::make_preparer() const {
  return std::make_unique<RowPreparer>(*this);
}

PromptText Prompts::fill(Values values, size_t question) const {
  using enum PromptPart::Kind;
  PromptText prompt;
  std::vector<PromptPiece> pieces;
  for (const ChatFormat::Slot& slot : recipe_.chat.slots) {
    pieces.clear();
    for (const PromptPart& part : recipe_.contents[slot.content]) {
      PromptPiece& piece = pieces.emplace_back(PromptPiece{part.text, part.kind != kText});
      if (part.kind == kValue) piece.text = values[part.input];
      if (part.kind == kQuestion) piece.text = recipe_.questions[question];
    }
    if (slot.trims_start) strip_start(pieces);
    if (slot.trims_end) strip_end(pieces);
    prompt.append(slot.before, /*is_data=*/false);
    for (const auto& [piece, is_data] : pieces) prompt.append(piece, is_data);
  }
  prompt.append(recipe_.chat.closing, /*is_data=*/false);
  return prompt;
}

Prompts::Ids Prompts::encode(PromptEncoder& encoder, const PromptText& prompt) const {
  Ids ids = encoder.encode(prompt);
  const Ids& leading = model_.tokenizer->spec()->post_processor.leading_ids;
  if (recipe_.chat.source.empty() && common_size(leading, ids) < leading.size()) {
    ids.insert(ids.begin(), leading.begin(), leading.end());
  }
  if (!ids.empty() && std::ranges::max(ids) >= model_.transformer.embeddings.words.rows) {
    throw BadText("the text has a token that the model has no embedding for");
  }
  return ids;
}

/// An answer has the tokens that it has after the prompt, unless it would change the prompt's own.
void Prompts::encode_answers(PromptEncoder& encoder, Values samples) {
  // The prompt may list every label, so a tail that ends in the same tokens stands in for it.
  constexpr size_t kContextTokens = 16;
  const PromptText full = fill(samples, 0);
  const Ids full_ids = encode(encoder, full);
  const auto context = std::span(full_ids).last(std::min(kContextTokens, full_ids.size()));
  PromptText prompt;
  Ids asked;
  for (size_t size = 128; !ends_with_ids(asked, context); size *= 2) {
    prompt = full.tail(size);
    asked = encode(encoder, prompt);
  }
  for (const std::string& answer : recipe_.answers) {
    const auto after = [&](PromptText start) {
      start.append(recipe_.chat.answer_gap, /*is_data=*/false);
      start.append(answer, /*is_data=*/true);
      return start;
    };
    const Ids whole = encode(encoder, after(prompt));
    answers_.push_back(common_size(asked, whole) == asked.size()
                           ? Ids(whole.begin() + std::ssize(asked), whole.end())
                           : encoder.encode(after({})));
    if (answers_.back().empty()) throw UsageError("the label '{}' has no token", answer);
  }
  if (answers_.empty()) answers_.emplace_back();
  answer_order_ = token_order(answers_);
  prompt_limit_ = model_.max_tokens - longest_of(answers_);
}

void Prompts::encode_questions(PromptEncoder& encoder, Values samples) {
  const std::vector<std::string_view> nothing(samples.size());
  room_ = prompt_limit_;
  for (size_t question = 0; question < recipe_.questions.size(); ++question) {
    const auto own = static_cast<int>(encode(encoder, fill(nothing, question)).size());
    room_ = std::min(room_, prompt_limit_ - own);
    if (room_ < std::reduce(uses_.begin(), uses_.end())) {
      throw UsageError("{} leave no room for text in the limit of {} tokens, set by {}",
                       recipe_.name, model_.max_tokens, model_.max_tokens_source);
    }
    suffixes_.push_back(encode(encoder, fill(samples, question)));
  }
  question_order_ = token_order(suffixes_);
  const Ids first = suffixes_.front();
  const size_t shared =
      common_size(suffixes_[question_order_.front()], suffixes_[question_order_.back()]);
  for (Ids& ids : suffixes_) ids.erase(ids.begin(), ids.begin() + static_cast<ptrdiff_t>(shared));

  const std::vector<std::string_view> others(samples.size(), "7");
  const size_t constant = std::min(shared, common_size(first, encode(encoder, fill(others, 0))));
  if (constant > 0) {
    prefix_ = std::make_shared<const Ids>(first.begin(),
                                          first.begin() + static_cast<ptrdiff_t>(constant));
  }

  // The suffixes hold no sample if every value comes before the first question.
  constexpr size_t kAnchorTokens = 2;
  bool has_asked = false;
  for (const PromptPart& part : std::views::join(recipe_.contents)) {
    if (has_asked && part.kind == PromptPart::Kind::kValue) return;
    has_asked = has_asked || part.kind == PromptPart::Kind::kQuestion;
  }
  if (shared < kAnchorTokens) return;
  anchored_suffix_.assign(first.begin() + static_cast<ptrdiff_t>(shared - kAnchorTokens),
                          first.end());
}

}  // namespace stoker
