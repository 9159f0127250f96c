#include "stoker/text/added_tokens.h"

#include <algorithm>
#include <utility>

namespace stoker::text {
namespace {

bool stands_alone(std::string_view text, size_t begin, size_t end) {
  const auto in_word = [&](size_t at) {
    return has(character_at(text, character_start(text, at)), kWordPart);
  };
  return (begin == 0 || !in_word(begin - 1)) && (end == text.size() || !in_word(end));
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::vector<Vocabulary::Entry> entries;
  for (const AddedToken& token : tokens_) {
    entries.push_back({token.content, checked_id(entries.size())});
    starts_pattern_[static_cast<uint8_t>(token.content[0])] = true;
    start_alike_ = start_alike_ && token.content[0] == tokens_[0].content[0];
    longest_pattern_ = std::max(longest_pattern_, token.content.size());
    strips_left_ = strips_left_ || token.lstrip;
  }
  patterns_ = Vocabulary(entries);
}

size_t AddedTokenMatcher::find_candidate(std::string_view text, size_t at, size_t limit) const {
  if (tokens_.empty() || at >= limit) return limit;
  if (start_alike_) return std::min(text.find(tokens_[0].content[0], at), limit);
  const auto may_start = [&](uint8_t byte) { return starts_pattern_[byte]; };
  return std::find_if(text.begin() + at, text.begin() + limit, may_start) - text.begin();
}

size_t AddedTokenMatcher::settled_size(std::string_view text) const {
  return character_start(text, text.size() - std::min(text.size(), longest_pattern_));
}

std::optional<AddedTokenMatcher::Match> AddedTokenMatcher::find(std::string_view text, size_t& at,
                                                                size_t limit, size_t done,
                                                                const TokenFilter& filter) const {
  for (size_t begin = 0; (begin = find_candidate(text, at, limit)) < limit;) {
    std::optional<Piece> found = patterns_.longest_match(text, begin);
    while (found && filter && !filter(begin, found->end, tokens_[found->id].id)) {
      found = patterns_.longest_match(text.substr(0, found->end - 1), begin);
    }
    at = found ? found->end : begin + 1;
    if (!found) continue;

    const AddedToken& token = tokens_[found->id];
    if (token.single_word && !stands_alone(text, begin, at)) continue;
    const size_t end = token.rstrip ? skip_spaces(text, std::max(at, done)) : at;
    if (token.lstrip) {
      begin = done + trim_end(text.substr(done, std::max(begin, done) - done), kSpace).size();
    }
    // Nothing is left of a token that lies in the white space which the one before took in.
    if (begin < end) return Match{begin, end, token.id};
  }
  return std::nullopt;
}

}  // namespace stoker::text
