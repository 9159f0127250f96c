#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// What an error row's text has in common with others of the same cause: its first reason, without
/// the file, line or image that it names, and without numbers and the row's own values. A leading
/// one of `model_names` stays.
std::string cause_of_failure(std::string_view error, std::span<const std::string> model_names);

struct FailureCount {
  std::string reason;
  int64_t rows = 0;
  std::string example = {};  ///< One row's text.
  size_t example_part = 0;   ///< The index of the part that has it.
};

/// Counts failed rows by their cause, in bounded memory. Past a few thousand causes it forgets the
/// rarest, so a cause's count may then be too low. `rows` is always exact.
class FailureTally {
 public:
  /// One row of the part with that index.
  void add(std::string_view error, std::span<const std::string> model_names, size_t part);

  /// The earlier part's example stays, so the order of merging does not matter.
  void merge(const FailureTally& other);

  int64_t rows() const { return rows_; }

  /// At most `count`, the commonest first.
  std::vector<FailureCount> commonest(size_t count) const;

 private:
  FailureCount& count_for(const std::string& cause, std::string_view example, size_t part);

  std::map<std::string, FailureCount> causes_;
  int64_t rows_ = 0;
};

}  // namespace stoker
