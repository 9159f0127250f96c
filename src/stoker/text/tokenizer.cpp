#include "stoker/text/tokenizer.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/text/text_scanner.h"
#include "stoker/text/tokenizer_folder.h"

namespace stoker {
namespace text {
namespace {

/// How much text is read at first, for each token wanted. Few texts need more.
constexpr size_t kBytesPerToken = 8;

/// After reading more than this of one text, an encoder gives its scratch memory back.
constexpr size_t kLargeRead = 1 << 20;

TextSpan trimmed_span(const TokenSource& source, bool first, const std::vector<SpanTrim>& trims) {
  TextSpan span = source.span;
  for (const SpanTrim trim : trims) {
    const bool added_space =
        trim.keeps_prefix_space && source.leading_spaces == 1 && (first || span.begin == 0);
    if (!added_space) span.begin = std::min(span.begin + source.leading_spaces, span.end);
    if (span.end >= source.trailing_spaces) {
      span.end = std::max(span.end - source.trailing_spaces, span.begin);
    }
  }
  return span;
}

/// By the two rules of transformers' token-classification pipeline. With WordPiece, a token
/// continues a word if it is not as long as the text that it stands for, as "##ing" is not. With
/// any other model, it does unless a U+0020 starts it or comes just before it.
void mark_continued_words(const TokenizerSpec& spec, std::string_view text,
                          std::span<const int32_t> ids, std::span<const TokenSource> sources,
                          std::span<TextSpan> spans) {
  const bool has_prefix =
      spec.model.kind == WordModel::Kind::kWordPiece && !spec.model.continuation_prefix.empty();
  std::vector<bool> is_blank;  // By character.
  for (size_t at = 0; !has_prefix && at < text.size();)
    is_blank.push_back(next_character(text, at) == ' ');
  is_blank.push_back(false);

  for (size_t i = 0; i < spans.size(); ++i) {
    TextSpan& span = spans[i];
    if (ids[i] == spec.named_unknown_id) continue;
    span.continues_word =
        has_prefix ? sources[i].length != span.end - span.begin
                   : span.begin > 0 && !is_blank[span.begin - 1] && !is_blank[span.begin];
  }
}

/// Reads as little of a text as its limit allows, truncates, and post-processes.
class Encoder final : public TextEncoder {
 public:
  Encoder(const TokenizerSpec& spec, const AddedTokenMatchers& matchers)
      : spec_(spec), matchers_(matchers), scanner_(std::in_place, spec, matchers) {}

  bool encode(std::string_view text, int max_tokens, std::vector<int32_t>& ids,
              std::vector<TextSpan>* spans) override {
    const PostProcessor& post = spec_.post_processor;
    const int special = post.leading_ids.size() + post.trailing_ids.size();
    if (max_tokens < special) {
      throw UsageError("a limit of {} tokens is less than the {} special tokens of every text",
                       max_tokens, special);
    }
    const size_t budget = max_tokens - special;
    const size_t read = scan(text, budget + 1, spans != nullptr);
    const size_t found = scanner_->ids().size();
    const size_t kept = std::min(found, budget);
    const size_t first = spec_.truncates_left ? found - kept : 0;

    const auto append = [&](std::span<const int32_t> more) {
      ids.insert(ids.end(), more.begin(), more.end());
    };
    append(post.leading_ids);
    append(scanner_->ids().subspan(first, kept));
    append(post.trailing_ids);
    if (spans) {
      spans->resize(spans->size() + post.leading_ids.size());
      for (size_t i = 0; i < kept; ++i) {
        spans->push_back(trimmed_span(scanner_->sources()[first + i], i == 0, post.trims));
      }
      mark_continued_words(spec_, text.substr(0, read), scanner_->ids().subspan(first),
                           scanner_->sources().subspan(first), std::span(*spans).last(kept));
      spans->resize(spans->size() + post.trailing_ids.size());
    }
    if (read > kLargeRead) scanner_.emplace(spec_, matchers_, scanner_->take_cache());
    return found > kept;
  }

 private:
  /// Scans ever longer starts of `text` until one gives the `wanted` tokens, so all the scans
  /// together cost little more than the last. Returns the size of that one.
  size_t scan(std::string_view text, size_t wanted, bool with_sources) {
    if (spec_.truncates_left) {
      scanner_->scan(text, false, std::numeric_limits<size_t>::max(), with_sources);
      return text.size();
    }
    for (size_t size = (wanted + 4) * kBytesPerToken;; size *= 3) {
      const bool partial = size < text.size();
      const std::string_view start = partial ? text.substr(0, character_start(text, size)) : text;
      scanner_->scan(start, partial, wanted, with_sources);
      if (!partial || scanner_->ids().size() >= wanted) return start.size();
    }
  }

  const TokenizerSpec& spec_;
  const AddedTokenMatchers& matchers_;
  std::optional<TextScanner> scanner_;
};

class SpecTokenizer final : public Tokenizer {
 public:
  SpecTokenizer(TokenizerSpec spec, std::vector<std::filesystem::path> files)
      : spec_(std::move(spec)), matchers_(spec_), files_(std::move(files)) {}

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return std::make_unique<Encoder>(spec_, matchers_);
  }

  int32_t vocabulary_size() const override { return spec_.id_limit(); }
  int leading_special_tokens() const override { return spec_.post_processor.leading_ids.size(); }
  int trailing_special_tokens() const override { return spec_.post_processor.trailing_ids.size(); }
  const PairLayout& pair_layout() const override { return spec_.post_processor.pair; }
  bool truncates_left() const override { return spec_.truncates_left; }
  const TokenizerSpec* spec() const override { return &spec_; }
  const std::vector<std::filesystem::path>& files() const override { return files_; }

  bool encodes_like(const Tokenizer& other) const override {
    const auto steps = [](const TokenizerSpec& spec) {
      // Order matters only among added tokens that may normalize to the same text.
      std::vector<AddedToken> added = spec.added_tokens;
      for (AddedToken& token : added) token.special = false;
      std::ranges::stable_sort(added, {}, [](const AddedToken& token) {
        return token.normalized ? std::string_view() : token.content;
      });
      const PostProcessor& post = spec.post_processor;  // An encoder makes no pairs.
      return std::pair(std::move(added),
                       std::tie(spec.normalizers, spec.splits, spec.pre_tokenizer, post.leading_ids,
                                post.trailing_ids, post.trims, spec.truncates_left,
                                spec.named_unknown_id, spec.model));
    };
    const auto* alike = dynamic_cast<const SpecTokenizer*>(&other);
    return alike && steps(spec_) == steps(alike->spec_);
  }

 private:
  TokenizerSpec spec_;
  AddedTokenMatchers matchers_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_tokenizer(TokenizerSpec spec,
                                                std::vector<std::filesystem::path> files) {
  return std::make_shared<SpecTokenizer>(std::move(spec), std::move(files));
}

}  // namespace text

std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder,
                                                const TokenizerOptions& options,
                                                std::set<std::string>* changed_rules) {
  std::vector<std::filesystem::path> files;
  text::TokenizerSpec spec = text::read_tokenizer_folder(folder, files);
  if (changed_rules != nullptr) changed_rules->merge(spec.changed_rules);
  if (options.lowercase) {
    text::Normalizer lowercase = text::lowercase_normalizer();
    if (std::ranges::count(spec.normalizers, lowercase.type, &text::Normalizer::type) == 0) {
      spec.normalizers.insert(spec.normalizers.begin(), std::move(lowercase));
    }
  }
  return std::make_shared<text::SpecTokenizer>(std::move(spec), std::move(files));
}

}  // namespace stoker
