#include "stoker/text/prompt_encoder.h"

#include <algorithm>
#include <limits>
#include <span>
#include <unordered_set>

#include "stoker/text/text_scanner.h"

namespace stoker {
namespace {

/// Qwen does not mark <|fim_prefix|> as special. DeepSeek writes such tokens with full-width bars.
bool is_spelled_as_control(std::string_view token) {
  return (token.starts_with("<|") && token.ends_with("|>")) ||
         (token.starts_with("<\uFF5C") && token.ends_with("\uFF5C>"));
}

}  // namespace

void PromptText::append(std::string_view more, bool is_data) {
  if (is_data && !more.empty()) data.push_back({text.size(), text.size() + more.size()});
  text += more;
}

PromptText PromptText::tail(size_t size) const {
  if (size >= text.size()) return *this;
  const size_t start = text::character_start(text, text.size() - size);
  PromptText kept{text.substr(start), {}};
  for (const auto& [begin, end] : data) {
    if (end > start) kept.data.push_back({std::max(begin, start) - start, end - start});
  }
  return kept;
}

struct PromptEncoder::State {
  explicit State(const text::TokenizerSpec& spec)
      : spec(spec), matchers(spec), scanner(spec, matchers) {}

  void scan(std::string_view whole, std::span<const PromptText::Range> data, bool with_sources) {
    const auto is_allowed = [&](size_t begin, size_t end, int32_t id) {
      const auto range = std::ranges::upper_bound(data, begin, {}, &PromptText::Range::end);
      if (range == data.end() || range->begin >= end || blank.contains(id)) return true;
      return !control.contains(id) && range->begin <= begin && end <= range->end;
    };
    scanner.scan(whole, /*partial=*/false, std::numeric_limits<size_t>::max(), with_sources,
                 is_allowed);
  }

  const text::TokenizerSpec& spec;
  const text::AddedTokenMatchers matchers;
  text::TextScanner scanner;
  std::unordered_set<int32_t> control;
  std::unordered_set<int32_t> blank;  ///< Gemma spells runs of white space with added tokens.
};

PromptEncoder::PromptEncoder(const Tokenizer& tokenizer, std::string_view markup)
    : state_(std::make_unique<State>(*tokenizer.spec())) {
  for (const text::AddedToken& token : state_->spec.added_tokens) {
    if (!token.special && text::trim(token.content).empty()) {
      state_->blank.insert(token.id);
    } else if (token.special || is_spelled_as_control(token.content) ||
               markup.find(token.content) != std::string_view::npos) {
      state_->control.insert(token.id);
    }
  }
}

PromptEncoder::~PromptEncoder() = default;

std::vector<int32_t> PromptEncoder::encode(const PromptText& prompt) {
  state_->scan(prompt.text, prompt.data, /*with_sources=*/false);
  const std::span<const int32_t> ids = state_->scanner.ids();
  return {ids.begin(), ids.end()};
}

std::vector<size_t> PromptEncoder::cut_sizes(std::string_view data, size_t most) {
  constexpr size_t kSpareTokens = 16;  // The last few of a piece may not be those of the whole.
  const bool keeps_end = state_->spec.truncates_left;
  std::string_view piece;
  for (size_t size = (most + kSpareTokens) * 6;; size *= 2) {
    size = std::min(size, data.size());
    piece = keeps_end ? data.substr(text::character_start(data, data.size() - size))
                      : data.substr(0, text::character_start(data, size));
    const PromptText::Range all{0, piece.size()};
    state_->scan(piece, {&all, 1}, /*with_sources=*/true);
    if (size == data.size() || state_->scanner.ids().size() > most + kSpareTokens) break;
  }

  std::vector<size_t> starts;  // Of each character.
  for (size_t at = 0; at <= piece.size(); ++at) {
    if (at == piece.size() || !text::is_continuation(piece[at])) starts.push_back(at);
  }
  const std::span<const text::TokenSource> sources = state_->scanner.sources();
  std::vector<size_t> sizes = {0};
  for (size_t kept = 1; kept < sources.size() && kept <= most + 1; ++kept) {
    sizes.push_back(keeps_end ? piece.size() - starts[sources[sources.size() - kept - 1].span.end]
                              : starts[sources[kept].span.begin]);
  }
  if (sizes.size() < most + 2 && !data.empty()) sizes.push_back(data.size());
  return sizes;
}

}  // namespace stoker
