#include "stoker/table/csv/csv_quoting.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/table/csv/csv_stray_quotes.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

// The text that is weighed grows until it tells. These sizes decide which rows a file has.
constexpr size_t kFirstQuotingWindow = size_t{256} << 10;
constexpr size_t kLastQuotingWindow = size_t{16} << 20;

/// Unquoted text does not have this many fields in quotes without one that breaks the rules.
constexpr int64_t kConvincingQuotedFields = 200;

bool holds_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool has_bare_field(const CsvScanner& scanner) {
  const bool is_one_column = scanner.separators().delimiter == CsvSeparators::kNoDelimiter;
  return std::ranges::any_of(scanner.fields(), [&](const CsvScanner::Field& field) {
    return !field.is_quoted &&
           (holds_text(field.text, "\"") || (is_one_column && holds_text(field.text, ",")));
  });
}

/// Spark doubles each backslash inside quotes.
bool has_lone_backslash(std::string_view text) {
  for (size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    if (text.substr(at, 2) != "\\\\" && text.substr(at, 2) != "\\\"") return true;
  }
  return false;
}

/// How well one dialect reads a stretch of text.
struct QuotingTrial {
  int64_t bad_rows = 0;
  bool is_first_bad = false;
  int64_t bare_rows = 0;  ///< With a field that a writer of the dialect would have quoted.

  int64_t quoted_fields = 0;
  int64_t escaped_rows = 0;  ///< Well formed, with a quote inside quotes.
  bool has_lone_backslash = false;

  /// The less, the better.
  auto penalty() const { return std::tuple(bad_rows, is_first_bad, bare_rows); }
};

/// Scans the records that start in the first `bytes` of `text`.
QuotingTrial try_quoting(CsvScanner scanner, std::string_view text, size_t bytes) {
  QuotingTrial trial;
  for (size_t at = 0; at < bytes;) {
    const std::string_view rest = text.substr(at);
    const Record record = *scanner.scan(rest, /*is_all=*/true);
    const bool is_first = std::exchange(at, at + record.length) == 0;
    if (!record.is_row) continue;
    if (scanner.columns() == 0) scanner.expect(scanner.fields().size(), /*is_padded=*/true);
    if (!scanner.is_well_formed() || *may_be_several_rows(scanner, record, rest, true)) {
      ++trial.bad_rows;
      trial.is_first_bad |= is_first;
      continue;
    }
    if (scanner.quoting() == Quoting::kNone) continue;
    if (has_bare_field(scanner)) ++trial.bare_rows;
    bool is_escaped = false;
    for (const CsvScanner::Field& field : scanner.fields()) {
      if (!field.is_quoted) continue;
      ++trial.quoted_fields;
      is_escaped |= holds_text(field.text, "\"");
      trial.has_lone_backslash |= has_lone_backslash(field.text);
    }
    if (is_escaped) ++trial.escaped_rows;
  }
  return trial;
}

}  // namespace

FileQuoting::FileQuoting(Quoting given, char delimiter, bool is_from_spark)
    : is_given(given != Quoting::kAuto),
      is_from_spark(is_from_spark),
      may_be_unquoted(!is_given && (delimiter == '\t' || delimiter == CsvSeparators::kNoDelimiter)),
      settled(given) {}

std::optional<Record> QuotingDetector::scan(std::string_view text, bool is_all) {
  is_looking_ahead_ = false;
  while (true) {
    // In this order: `settled` is stored before `may_be_unquoted` is cleared.
    const bool may_be_unquoted = file_.may_be_unquoted;
    const Quoting settled = file_.settled;
    set_quoting(settled == Quoting::kAuto ? Quoting::kRfc4180 : settled);
    const std::optional<Record> record = CsvScanner::scan(text, is_all);
    if (!record) return record;

    const Question question = question_raised(may_be_unquoted, settled);
    if (question == Question::kNone) return checked(*record, text, is_all);
    is_looking_ahead_ = !settle(question, *record, text, is_all);
    if (is_looking_ahead_) return std::nullopt;
    window_bytes_ = 0;
    may_look_ahead_ = true;
  }
}

QuotingDetector::Question QuotingDetector::question_raised(bool may_be_unquoted, Quoting settled) {
  if (settled != Quoting::kAuto) return Question::kNone;
  if (may_be_unquoted) {
    if (!fault().empty() || std::ranges::any_of(fields(), &Field::is_quoted)) {
      return Question::kWhetherQuoted;
    }
    if (!file_.has_bare_field && has_bare_field(*this)) file_.has_bare_field = true;
    return Question::kNone;
  }
  const auto depends_on_escape = [](const Field& field) {
    return field.is_quoted &&
           (field.has_escapes || field.text.ends_with('\\') || holds_text(field.text, "\\\\"));
  };
  const bool depends = fault().empty()
                           ? std::ranges::any_of(fields(), depends_on_escape)
                           : holds_text(faulty_text(), "\\\"") || holds_text(faulty_text(), "\"\"");
  return depends ? Question::kWhichEscape : Question::kNone;
}

bool QuotingDetector::settle(Question question, const Record& record, std::string_view text,
                             bool is_all) {
  while (true) {
    const size_t bytes = std::min(
        std::max({kFirstQuotingWindow, 4 * window_bytes_, 2 * record.length}), kMaxRowBytes);
    const bool is_rest = text.size() <= bytes;
    if (is_rest && !is_all && may_look_ahead_ && !is_sampling_) return false;
    const bool is_last = is_rest || bytes >= kLastQuotingWindow;

    // No record that is cut off counts: the window's second half only ends those of the first.
    const std::string_view window = text.substr(0, bytes);
    const size_t counted = !is_rest ? bytes / 2
                           : is_all ? window.size()
                                    : window.find_last_of("\r\n") + 1;
    const auto trial_of = [&](Quoting quoting) {
      return try_quoting(with_quoting(quoting), window, counted);
    };
    const QuotingTrial doubled = trial_of(Quoting::kRfc4180);
    const QuotingTrial backslash = trial_of(Quoting::kBackslash);

    if (question == Question::kWhichEscape) {
      const bool is_tied = doubled.penalty() == backslash.penalty();
      if (!is_tied || is_last) {
        const bool is_backslash = is_tied ? file_.is_from_spark && !doubled.has_lone_backslash
                                          : backslash.penalty() < doubled.penalty();
        file_.settled = is_backslash ? Quoting::kBackslash : Quoting::kRfc4180;
        return true;
      }
    } else {
      QuotingTrial quoted = backslash.penalty() < doubled.penalty() ? backslash : doubled;
      if (file_.has_bare_field) ++quoted.bare_rows;
      QuotingTrial unquoted = trial_of(Quoting::kNone);
      unquoted.bad_rows += quoted.escaped_rows;
      const bool is_convincing = quoted.quoted_fields >= kConvincingQuotedFields &&
                                 quoted.quoted_fields > 10 * quoted.bare_rows;
      if (is_convincing) ++unquoted.bad_rows;
      if (quoted.penalty() != unquoted.penalty() || is_last) {
        if (unquoted.penalty() < quoted.penalty()) file_.settled = Quoting::kNone;
        file_.may_be_unquoted = false;
        return true;
      }
    }
    window_bytes_ = bytes;
  }
}

/// A record that the settled dialect allows can still contradict it.
std::optional<Record> QuotingDetector::checked(const Record& record, std::string_view text,
                                               bool is_all) {
  if (file_.is_given || is_sampling_) return record;
  if (quoting() == Quoting::kNone) {
    const std::optional<bool> is_part = may_be_part_of_a_row(*this, record, text, is_all);
    if (!is_part) return std::nullopt;
    if (*is_part) set_fault("a field seems to be quoted, in a file whose quotes are text");
  } else if (multiline_field() >= 0) {
    const std::optional<bool> is_several = may_be_several_rows(*this, record, text, is_all);
    if (!is_several) return std::nullopt;
    if (*is_several) {
      throw InputError(
          "a quoted field spans lines that look like rows; if it is one value, add --quoting {}, "
          "and if its quotes are stray ones, remove them or add --quoting none",
          name_of(quoting()));
    }
  }
  return record;
}

}  // namespace stoker
