#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stoker/options/option.h"

namespace stoker::tuning {

/// A new value for one option of `stoker run`.
struct Change {
  std::string name;  ///< "batch_tokens".
  OptionValue value;

  bool operator==(const Change&) const = default;
};

/// At most one for each option.
using Changes = std::vector<Change>;

/// `first` and `second` together, in the order of the help; where both have an option, `second`'s.
Changes combined(const Changes& first, const Changes& second);

bool has_change(const Changes& changes, std::string_view name);

/// `options` with the changes made. Throws UsageError for a value that its option does not take.
JobOptions changed(JobOptions options, const Changes& changes);

/// To paste into a shell: "--lanes 2 --keep ''".
std::string flags_text(const Changes& changes);

}  // namespace stoker::tuning
