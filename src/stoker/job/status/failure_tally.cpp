#include "stoker/job/status/failure_tally.h"

#include <algorithm>
#include <cctype>

#include "stoker/base/shortened.h"
#include "stoker/base/transformed.h"

namespace stoker {
namespace {

constexpr size_t kMostCauses = 4096;
constexpr size_t kLongestCause = 200;
constexpr size_t kLongestExample = 600;

/// An error's text is clauses with this between them: "posts.csv line 5: the cause: its details".
constexpr std::string_view kAfterClause = ": ";

std::string_view first_clause(std::string_view text) {
  return text.substr(0, text.find(kAfterClause));
}

bool is_letter_or_digit(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }

bool is_exception_name(std::string_view clause) {
  return clause.find_first_of(" /") == std::string_view::npos &&
         (clause.ends_with("Error") || clause.ends_with("Exception"));
}

/// Whether it ends in "line 5", "row 5", "cell B5" or a file's extension.
bool ends_a_place(std::string_view clause) {
  constexpr size_t kLongestExtension = 7;
  const size_t mark = clause.find_last_of(" .");
  if (mark == std::string_view::npos) return false;
  const std::string_view before = clause.substr(0, mark);
  const std::string_view last = clause.substr(mark + 1);
  if (last.empty() || !std::ranges::all_of(last, is_letter_or_digit)) return false;
  if (clause[mark] == '.') return last.size() <= kLongestExtension;
  return before.ends_with(" line") || before.ends_with(" row") || before.ends_with(" cell");
}

/// A path may have any form, and hold ": " itself. The engine's reasons that have no place begin
/// with "the".
std::string_view without_place(std::string_view error) {
  const std::string_view first = first_clause(error);
  if (first == error || is_exception_name(first)) return error;
  if (first.starts_with("the ") && !ends_a_place(first)) return error;
  for (size_t end = first.size(); end != std::string_view::npos;
       end = error.find(kAfterClause, end + 1)) {
    if (ends_a_place(error.substr(0, end))) return error.substr(end + kAfterClause.size());
  }
  return error.substr(first.size() + kAfterClause.size());
}

/// With N for each number, and "..." for each path and for what is between any of the `quotes`.
std::string without_values(std::string_view text, std::string_view quotes) {
  std::string result;
  while (!text.empty()) {
    const char first = text.front();
    const size_t closing =
        quotes.find(first) == std::string_view::npos ? std::string_view::npos : text.find(first, 1);
    const size_t word_end = std::min(text.find_first_of(" ()[]{}=,"), text.size());
    const std::string_view word = text.substr(
        0, closing == std::string_view::npos ? std::max<size_t>(word_end, 1) : closing + 1);
    // The engine's reasons have a column's name in double quotes, and a cell's error as #DIV/0!.
    const bool is_value = word.find_first_of("/0123456789") != std::string_view::npos &&
                          first != '"' && first != '#' && word != "UTF-8";
    if (closing != std::string_view::npos) {
      result += {first, '.', '.', '.', first};
    } else if (!is_value) {
      result += word;
    } else if (word.find('/') != std::string_view::npos) {
      result += "...";
    } else if (!result.ends_with("N,")) {
      result += 'N';
    } else {
      result.pop_back();  // The next three digits of 12,345.
    }
    text.remove_prefix(word.size());
  }
  return result;
}

}  // namespace

std::string cause_of_failure(std::string_view error, std::span<const std::string> model_names) {
  std::string cause;
  const auto keep_first_clause = [&] {
    const size_t size = std::min(first_clause(error).size() + kAfterClause.size(), error.size());
    cause += error.substr(0, size);
    error.remove_prefix(size);
  };
  if (std::ranges::count(model_names, first_clause(error)) > 0) keep_first_clause();
  error = without_place(error);
  error = error.substr(0, error.find("; "));  // Advice, or another model's reason.
  const bool is_exception = is_exception_name(first_clause(error));
  if (is_exception) keep_first_clause();
  cause += without_values(first_clause(error), is_exception ? "'\"" : "'");
  return shortened(cause, kLongestCause);
}

FailureCount& FailureTally::count_for(const std::string& cause, std::string_view example,
                                      size_t part) {
  if (causes_.size() >= kMostCauses && !causes_.contains(cause)) {
    const std::vector<FailureCount> kept = commonest(kMostCauses / 2);
    causes_.clear();
    for (const FailureCount& count : kept) causes_.emplace(count.reason, count);
  }
  FailureCount& count = causes_[cause];
  if (count.rows == 0 || part < count.example_part) {
    count = {cause, count.rows, std::string(example), part};
  }
  return count;
}

void FailureTally::add(std::string_view error, std::span<const std::string> model_names,
                       size_t part) {
  ++count_for(cause_of_failure(error, model_names), shortened(error, kLongestExample), part).rows;
  ++rows_;
}

void FailureTally::merge(const FailureTally& other) {
  for (const auto& [cause, count] : other.causes_) {
    count_for(cause, count.example, count.example_part).rows += count.rows;
  }
  rows_ += other.rows_;
}

std::vector<FailureCount> FailureTally::commonest(size_t count) const {
  std::vector<FailureCount> counts =
      transformed(causes_, [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(counts, std::greater(), &FailureCount::rows);
  counts.resize(std::min(count, counts.size()));
  return counts;
}

}  // namespace stoker
