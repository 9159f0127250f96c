#include "stoker/text/unicode.h"

namespace stoker::text {
namespace {

using enum GraphemeClass;

bool extends(GraphemeClass c) {
  return c == kExtend || c == kLinker || c == kNonJoiner || c == kJoiner;
}

/// Rules GB6 to GB8.
bool continues_hangul(char32_t last, GraphemeClass next) {
  GraphemeClass ending = grapheme_class(last);
  if (ending == kHangulSyllable) ending = (last - 0xAC00) % 28 == 0 ? kVowelJamo : kTrailingJamo;
  switch (ending) {
    case kLeadingJamo:
      return next == kLeadingJamo || next == kVowelJamo || next == kHangulSyllable;
    case kVowelJamo:
      return next == kVowelJamo || next == kTrailingJamo;
    case kTrailingJamo:
      return next == kTrailingJamo;
    default:
      return false;
  }
}

/// What the rules need to know of a cluster so far.
class Cluster {
 public:
  explicit Cluster(char32_t first) { add(first); }

  bool accepts(char32_t c) const {
    const GraphemeClass last = grapheme_class(last_);
    const GraphemeClass next = grapheme_class(c);
    if (last == kControl || next == kControl) return last_ == '\r' && c == '\n';
    if (extends(next) || next == kSpacingMark || last == kPrepend) return true;
    if (next == kConsonant) return base_ == kConsonant && linked_;
    if (next == kPictograph) return base_ == kPictograph && last == kJoiner;
    if (next == kRegionalIndicator) return last == kRegionalIndicator && indicators_ == 1;
    return continues_hangul(last_, next);
  }

  void add(char32_t c) {
    const GraphemeClass next = grapheme_class(c);
    if (!extends(next)) {
      base_ = next;
      linked_ = false;
    } else if (base_ == kPictograph ? grapheme_class(last_) == kJoiner : next == kNonJoiner) {
      base_ = kOther;
    }
    linked_ = linked_ || next == kLinker;
    if (next == kRegionalIndicator) ++indicators_;
    last_ = c;
  }

 private:
  char32_t last_ = 0;
  /// The class of the last character that is not an extender, while another may still join it.
  GraphemeClass base_ = kOther;
  bool linked_ = false;
  int indicators_ = 0;
};

}  // namespace

size_t grapheme_end(std::string_view text, size_t at) {
  Cluster cluster(next_character(text, at));
  for (size_t next = at; at < text.size(); at = next) {
    const char32_t c = next_character(text, next);
    if (!cluster.accepts(c)) break;
    cluster.add(c);
  }
  return at;
}

}  // namespace stoker::text
