#pragma once

#include <atomic>
#include <string_view>

#include "stoker/table/csv/csv_scanner.h"

namespace stoker {

/// What is known of one file's quoting; its scanners share it. There are two questions, and each is
/// answered once, at the first record whose reading depends on it, from the text that follows.
/// Every scanner starts at a place up to which the file has been scanned, so the answers are the
/// same in every partition and shard, and a file is never scanned only to find them.
struct FileQuoting {
  /// `given` is `--quoting`. Only tab-separated text and single columns are found to be unquoted:
  /// elsewhere a quote that breaks the rules is more likely damage.
  FileQuoting(Quoting given, char delimiter, bool is_from_spark = false);

  const bool is_given;
  const bool is_from_spark;  ///< Decides what `\\` means if nothing in the text does.

  std::atomic<bool> may_be_unquoted;
  std::atomic<Quoting> settled;  ///< kAuto while it may be either way of escaping a quote.

  /// Whether a record before the first question has a field that a CSV writer would have quoted.
  std::atomic<bool> has_bare_field = false;
};

/// Scans a file in its one dialect, and settles that when it first matters. Unless `--quoting` was
/// given, it throws InputError for a quoted field that may be rows between two stray quotes.
class QuotingDetector : public CsvScanner {
 public:
  QuotingDetector(CsvSeparators separators, FileQuoting& file)
      : CsvScanner(separators, Quoting::kRfc4180), file_(file) {}

  std::optional<Record> scan(std::string_view text, bool is_all) override;

  bool is_looking_ahead() const override { return is_looking_ahead_; }
  void stop_looking_ahead() override { may_look_ahead_ = false; }

  /// For a sample, which may not be a table at this delimiter: it never waits and never throws.
  void only_sample() { is_sampling_ = true; }

 private:
  enum class Question { kNone, kWhetherQuoted, kWhichEscape };

  Question question_raised(bool may_be_unquoted, Quoting settled);

  /// Returns false if it needs more of the text.
  bool settle(Question question, const Record& record, std::string_view text, bool is_all);

  std::optional<Record> checked(const Record& record, std::string_view text, bool is_all);

  FileQuoting& file_;
  size_t window_bytes_ = 0;  ///< The most that has been weighed for the open question, in vain.
  bool is_looking_ahead_ = false;
  bool may_look_ahead_ = true;
  bool is_sampling_ = false;
};

}  // namespace stoker
