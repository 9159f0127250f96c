#include "stoker/text/text_scanner.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

namespace stoker::text {
namespace {

static_assert(TextRewriter::kPadding >= sizeof(WordCache::Key));

void normalize(const TokenizerSpec& spec, TextRewriter& rewriter) {
  for (const Normalizer& normalizer : spec.normalizers) normalizer.apply(rewriter);
}

/// The added tokens that are looked for before normalization, or after it and normalized alike.
std::vector<AddedToken> tokens_as_sought(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  TextRewriter rewriter;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    rewriter.load(token.content, false);
    if (normalized) normalize(spec, rewriter);
    tokens.emplace_back(token).content = rewriter.text();
  }
  return tokens;
}

std::unique_ptr<WordSegmenter> make_segmenter(const WordModel& model) {
  switch (model.kind) {
    case WordModel::Kind::kBytePairs:
      return make_byte_pair_segmenter(model);
    case WordModel::Kind::kUnigram:
      return make_unigram_segmenter(model);
    default:
      return make_word_piece_segmenter(model);
  }
}

/// Gives each byte of `text` the value `origin_of(i)`, where it belongs to the i-th character.
template <class OriginOf>
void spread_origins(std::string_view text, OriginOf origin_of, std::vector<int32_t>& origins) {
  origins.resize(text.size());
  int32_t character = -1;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_continuation(text[at])) ++character;
    origins[at] = origin_of(character);
  }
}

/// For a token that is whole characters.
TokenSource text_source(TextSpan span, std::string_view token) {
  const auto count = [](std::string_view part) -> int32_t { return count_characters(part); };
  return {span, count(token.substr(0, skip_spaces(token, 0))),
          count(token.substr(trim_end(token, kSpace).size())), count(token)};
}

/// For a token that is bytes, of which only U+0020 counts as a space.
TokenSource bytes_source(TextSpan span, std::string_view token) {
  const auto count = [](const auto& begin, const auto& end) -> int32_t {
    return std::find_if(begin, end, [](char byte) { return byte != ' '; }) - begin;
  };
  return {span, count(token.begin(), token.end()), count(token.rbegin(), token.rend())};
}

}  // namespace

AddedTokenMatchers::AddedTokenMatchers(const TokenizerSpec& spec)
    : raw(tokens_as_sought(spec, false)), normalized(tokens_as_sought(spec, true)) {}

TextScanner::TextScanner(const TokenizerSpec& spec, const AddedTokenMatchers& matchers,
                         WordCache cache)
    : spec_(spec),
      matchers_(matchers),
      segmenter_(make_segmenter(spec.model)),
      cache_(std::move(cache)) {}

void TextScanner::scan(std::string_view text, bool partial, size_t wanted, bool with_sources,
                       const TokenFilter& filter) {
  wanted_ = wanted;
  with_sources_ = with_sources;
  // Only origins tell which of the normalized text came from the first character.
  with_origins_ =
      with_sources || (spec_.pre_tokenizer.prefix_first_only && !spec_.normalizers.empty());
  if (filter && !matchers_.normalized.empty()) with_origins_ = true;
  count_ = 0;
  sources_.clear();
  if (with_origins_) spread_origins(text, std::identity(), raw_origins_);
  matchers_.raw.split(
      text, partial,
      [&](size_t begin, size_t end, int32_t id) {
        return add_token(text, raw_origins_, begin, end, id);
      },
      [&](size_t begin, size_t end, bool open) {
        return scan_raw_stretch(text.substr(begin, end - begin), open, begin, filter);
      },
      filter);
}

bool TextScanner::scan_raw_stretch(std::string_view text, bool partial, size_t offset,
                                   const TokenFilter& filter) {
  rewriter_.load(text, partial, with_origins_ ? std::optional(raw_origins_[offset]) : std::nullopt);
  normalize(spec_, rewriter_);
  const std::string_view normalized = rewriter_.text();
  is_first_stretch_ = offset == 0;
  if (with_origins_) {
    spread_origins(
        normalized, [&](int32_t i) { return rewriter_.origins()[i]; }, normalized_origins_);
  }
  const auto filter_by_origins = [&](size_t begin, size_t end, int32_t id) {
    // Normalizing a token may have put a metaspace before it, which is not the token's own.
    if (end - begin > kMetaspace.size() && normalized.substr(begin).starts_with(kMetaspace)) {
      begin += kMetaspace.size();
    }
    const auto place = [&](int32_t origin) {
      return std::ranges::lower_bound(raw_origins_, origin) - raw_origins_.begin();
    };
    return filter(place(normalized_origins_[begin]), place(normalized_origins_[end - 1] + 1), id);
  };
  return matchers_.normalized.split(
      normalized, partial,
      [&](size_t begin, size_t end, int32_t id) {
        return add_token(normalized, normalized_origins_, begin, end, id);
      },
      [&](size_t begin, size_t end, bool open) { return scan_parts(0, begin, end, open); },
      filter ? TokenFilter(filter_by_origins) : TokenFilter());
}

bool TextScanner::scan_parts(size_t step, size_t begin, size_t end, bool partial) {
  if (step == spec_.splits.size()) return scan_words(begin, end, partial);
  return spec_.splits[step].for_each_part(
      rewriter_.text().substr(begin, end - begin), partial, [&](size_t from, size_t to, bool open) {
        return scan_parts(step + 1, begin + from, begin + to, open);
      });
}

bool TextScanner::scan_words(size_t begin, size_t end, bool partial) {
  const std::string_view text = rewriter_.text().substr(begin, end - begin);
  const size_t settled = partial ? spec_.pre_tokenizer.settled_size(text) : text.size();
  const bool is_first =
      with_origins_ ? normalized_origins_[begin] == 0 : is_first_stretch_ && begin == 0;
  const bool whole = spec_.pre_tokenizer.for_each_word(text, is_first, [&](const Word& word) {
    const size_t size = word.end - word.body;
    if (size <= WordCache::kMaxBytes && word.end <= settled && !with_sources_) {
      return queue_word({text.data() + word.body, size}, word.marked);
    }
    const Word shifted{begin + word.begin, begin + word.body, begin + word.end, word.marked};
    return add_queued_words() && add_word(shifted, begin + settled);
  });
  return whole && add_queued_words();
}

bool TextScanner::add_word(Word word, size_t settled) {
  const bool sliced = spec_.model.kind != WordModel::Kind::kWordPiece;
  while (sliced && word.end - word.body > kLongestWord) {
    const size_t end = character_start(rewriter_.text(), word.body + kLongestWord);
    if (end > settled || !add_slice({word.begin, word.body, end, word.marked})) return false;
    word = {end, end, word.end, false};
  }
  return word.end <= settled && add_slice(word);
}

inline bool TextScanner::queue_word(std::string_view body, bool marked) {
  const WordCache::Key key = WordCache::make_key(body, marked);
  WordCache::Bucket* bucket = &cache_.bucket(key);
  __builtin_prefetch(bucket);
  // A field at a time: g++ would build the whole on the stack, and stall in copying it.
  QueuedWord& word = queue_[queued_++];
  word.key[0] = key[0];
  word.key[1] = key[1];
  word.key[2] = key[2];
  word.bucket = bucket;
  word.body = body;
  word.marked = marked;
  return queued_ < queue_.size() || add_queued_words();
}

bool TextScanner::add_queued_words() {
  for (const QueuedWord& word : std::span(queue_).first(std::exchange(queued_, 0))) {
    if (!word.bucket->find(word.key)) {
      segment(word.body, word.marked);
      if (pieces_.size() > WordCache::kMaxIds) {
        add_pieces();
        continue;
      }
      WordCache::Entry& entry = word.bucket->insert(word.key);
      entry.count = pieces_.size();
      std::ranges::transform(pieces_, entry.ids.begin(), &Piece::id);
    }
    // Copying the unused ids as well takes no branch.
    const WordCache::Entry& entry = word.bucket->entries[0];
    std::memcpy(room_for_ids(entry.ids.size()), entry.ids.data(), sizeof entry.ids);
    count_ += entry.count;
  }
  return count_ < wanted_;
}

bool TextScanner::add_slice(const Word& word) {
  const std::string_view body = rewriter_.text().substr(word.body, word.end - word.body);
  const std::string_view text = segment(body, word.marked);
  if (!with_sources_) return add_pieces();

  const PreTokenizer& words = spec_.pre_tokenizer;
  const size_t marker_size = word.marked ? words.marker().size() : 0;
  std::span<const int32_t> origins = std::span(normalized_origins_).subspan(word.body, body.size());
  if (marker_size + body.size() < text.size()) {  // Its spaces have become metaspaces.
    word_origins_.clear();
    for (size_t at = 0; at < body.size(); ++at) {
      word_origins_.insert(word_origins_.end(), body[at] == ' ' ? kMetaspace.size() : 1,
                           origins[at]);
    }
    origins = word_origins_;
  }
  const auto origin = [&](size_t at) {
    return at < marker_size ? normalized_origins_[word.begin] : origins[at - marker_size];
  };
  size_t begin = 0;
  for (const Piece& piece : pieces_) {
    begin = std::min(begin, piece.end - 1);  // Several tokens may spell one byte.
    const TextSpan span{origin(begin), origin(piece.end - 1) + 1};
    const bool cuts_character =
        is_continuation(text[begin]) || character_start(text, piece.end) != piece.end;
    const auto source = words.is_byte_level() || cuts_character ? bytes_source : text_source;
    sources_.push_back(source(span, text.substr(begin, piece.end - begin)));
    if (begin > 0) sources_.back().length += count_characters(spec_.model.continuation_prefix);
    begin = piece.end;
  }
  return add_pieces();
}

bool TextScanner::add_token(std::string_view text, std::span<const int32_t> origins, size_t begin,
                            size_t end, int32_t id) {
  *room_for_ids(1) = id;
  if (with_sources_) {
    const TextSpan span{origins[begin], origins[end - 1] + 1};
    TokenSource& source = sources_.emplace_back(text_source(span, text.substr(begin, end - begin)));
    source.length -= source.leading_spaces + source.trailing_spaces;  // It absorbed those.
  }
  return ++count_ < wanted_;
}

std::string_view TextScanner::segment(std::string_view body, bool marked) {
  if (spec_.pre_tokenizer.spacing == PreTokenizer::Spacing::kUnsplitMetaspace) {
    marked_word_ = marked ? kMetaspace : "";
    for (const char& byte : body)
      marked_word_ += byte == ' ' ? kMetaspace : std::string_view(&byte, 1);
    body = marked_word_;
  } else if (marked) {
    body = marked_word_.assign(spec_.pre_tokenizer.marker()).append(body);
  }
  pieces_.clear();
  segmenter_->segment(body, pieces_);
  return body;
}

bool TextScanner::add_pieces() {
  std::ranges::transform(pieces_, room_for_ids(pieces_.size()), &Piece::id);
  count_ += pieces_.size();
  return count_ < wanted_;
}

inline int32_t* TextScanner::room_for_ids(size_t count) {
  if (count_ + count > ids_.size()) ids_.resize(count_ + count);
  return ids_.data() + count_;
}

}  // namespace stoker::text
