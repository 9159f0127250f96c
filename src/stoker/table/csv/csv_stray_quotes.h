#pragma once

#include <optional>
#include <string_view>

#include "stoker/table/csv/csv_scanner.h"

namespace stoker {

/// A stray quote that a later one happens to close makes one record of several rows, and the rules
/// allow it. This tells whether the lines of `record`, which `scanner` has just scanned at the
/// start of `text`, look like such rows and not like the lines of one value. Returns nothing if
/// that depends on what follows `text`, which it cannot if `is_all`.
std::optional<bool> may_be_several_rows(const CsvScanner& scanner, const Record& record,
                                        std::string_view text, bool is_all);

/// The reverse, for a `scanner` to which quotes are text: whether the last field of `record` opens
/// a quote and seems to go on in the next line, which is no row.
std::optional<bool> may_be_part_of_a_row(const CsvScanner& scanner, const Record& record,
                                         std::string_view text, bool is_all);

}  // namespace stoker
