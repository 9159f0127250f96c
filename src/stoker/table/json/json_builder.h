#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "stoker/table/json/json_schema.h"
#include "stoker/table/text/text_file.h"

namespace stoker {

/// What a builder has met in its rows.
struct JsonFindings {
  /// Those with a value that neither they nor `_extra` could hold.
  std::set<int> mismatched_fields;
  bool has_other_spelling = false;
  bool has_pieces = false;
};

struct JsonBuilderOptions {
  /// `--keep` leaves `_extra` out. A column of strings then takes other values as their JSON, and
  /// `_extra`, if it is read all the same, holds only what the other kept columns cannot.
  bool keeps_without_extra = false;

  /// By request: the folded paths of its columns that the file lacks. A row without one is an
  /// error.
  std::vector<std::set<std::string>> missing = {};

  JsonFindings* findings = nullptr;
};

/// `selection` is of the members of `row`, followed by `_extra`. `row` must outlive the builder.
///
/// The text of an error row is null, but for a row whose only fault is a carried value with no
/// place: that row keeps its text, and the reason holds the value.
std::unique_ptr<RowBuilder> make_json_builder(const JsonType& row, const Selection& selection,
                                              JsonBuilderOptions options);

}  // namespace stoker
