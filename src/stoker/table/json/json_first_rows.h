#pragma once

// Reading the beginning of a JSON file before the job starts.

#include <memory>
#include <optional>
#include <set>
#include <string>

#include <simdjson.h>

#include "stoker/base/clock.h"
#include "stoker/table/json/json_pages.h"
#include "stoker/table/text/text_file.h"

namespace stoker {

/// How many bytes of rows are searched for a requested key.
inline constexpr size_t kJsonSearchBytes = size_t{64} << 20;

/// The rows of a file from its first on. Of a pipe: those that arrive without a pause.
class JsonFirstRows {
 public:
  explicit JsonFirstRows(const TextFile& file);

  /// The next row, valid until the next call. Throws UsageError if the file lacks `--rows-at` and
  /// has objects in other arrays.
  std::optional<Record> next();

  /// Of the latest row.
  int64_t line() const { return line_; }

  /// Null without `--rows-at`.
  const JsonPageScanner* pages() const;

  /// Throws UsageError, since the file lacks `--rows-at`.
  [[noreturn]] void refuse_path() const;

 private:
  const TextFile& file_;
  RecordCursor cursor_;
  std::unique_ptr<RecordScanner> scanner_;
  std::optional<Stopwatch> since_first_object_;
  int64_t line_ = 0;
};

/// An object that a file begins with, and that holds an array of objects.
struct JsonWrapper {
  std::string advice;  ///< Names `--rows-at`, as the end of a message.
  bool spans_lines = false;
};

/// For a file whose first row cannot be parsed or is too long.
std::optional<JsonWrapper> find_json_wrapper(const TextFile& file);

/// Takes out of `paths`, which are folded names such as `tweet.text`, those that `row` has.
void erase_held_paths(simdjson::dom::object row, std::set<std::string>& paths,
                      const std::string& prefix = "");

}  // namespace stoker
