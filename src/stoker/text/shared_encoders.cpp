#include "stoker/text/shared_encoders.h"

#include <algorithm>
#include <deque>
#include <string>
#include <unordered_map>

namespace stoker {

class SharedEncoders::Encoder final : public TextEncoder {
 public:
  explicit Encoder(const Tokenizer& tokenizer)
      : tokenizer_(tokenizer), encoder_(tokenizer.make_encoder()) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }

  void add_user(int max_tokens, bool with_spans) {
    ++users_;
    max_tokens_ = std::max(max_tokens_, max_tokens);
    with_spans_ = with_spans_ || with_spans;
  }

  bool encode(std::string_view text, int max_tokens, std::vector<int32_t>& ids,
              std::vector<TextSpan>* spans) override {
    const int trailing = tokenizer_.trailing_special_tokens();
    const bool is_usual = max_tokens <= max_tokens_ && (with_spans_ || !spans) &&
                          max_tokens >= tokenizer_.leading_special_tokens() + trailing;
    if (users_ == 1 || !is_usual) return encoder_->encode(text, max_tokens, ids, spans);

    const Encoded& known = encoded(text);
    const size_t kept = std::min<size_t>(known.size, max_tokens);
    // A token's span can depend on whether it comes first.
    if (kept < known.size && tokenizer_.truncates_left())
      return encoder_->encode(text, max_tokens, ids, spans);
    const auto append = [&](const auto& from, auto& to) {
      const auto begin = from.begin() + known.first;
      to.insert(to.end(), begin, begin + kept - trailing);
      to.insert(to.end(), begin + known.size - trailing, begin + known.size);
    };
    append(ids_, ids);
    if (spans) append(spans_, *spans);
    return known.was_cut || kept < known.size;
  }

  void forget() {
    if (texts_.empty()) return;
    known_ = {};
    texts_ = {};
    ids_.clear();
    spans_.clear();
  }

 private:
  /// A place in `ids_` and `spans_`.
  struct Encoded {
    size_t first = 0;
    size_t size = 0;
    bool was_cut = false;
  };

  /// With as much as any user wants.
  const Encoded& encoded(std::string_view text) {
    if (const auto found = known_.find(text); found != known_.end()) return found->second;
    const size_t first = ids_.size();
    const bool was_cut = encoder_->encode(text, max_tokens_, ids_, with_spans_ ? &spans_ : nullptr);
    return known_[texts_.emplace_back(text)] = {first, ids_.size() - first, was_cut};
  }

  const Tokenizer& tokenizer_;
  std::unique_ptr<TextEncoder> encoder_;
  int users_ = 0;
  int max_tokens_ = 0;
  bool with_spans_ = false;

  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Encoded> known_;
  std::vector<int32_t> ids_;
  std::vector<TextSpan> spans_;
};

SharedEncoders::SharedEncoders() = default;
SharedEncoders::~SharedEncoders() = default;

TextEncoder& SharedEncoders::encoder_for(const Tokenizer& tokenizer, int max_tokens,
                                         bool with_spans) {
  auto found = std::ranges::find_if(
      encoders_, [&](const auto& encoder) { return encoder->tokenizer().encodes_like(tokenizer); });
  if (found == encoders_.end())
    found = encoders_.insert(found, std::make_unique<Encoder>(tokenizer));
  (*found)->add_user(max_tokens, with_spans);
  return **found;
}

void SharedEncoders::forget() {
  for (const auto& encoder : encoders_) encoder->forget();
}

}  // namespace stoker
