#pragma once

// What `--column` and `--keep` choose of a table, whether it is in files or in memory.

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/options/options.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

// Keys in the metadata of a file's field. The first carries it whether or not `--keep` names it,
// and the second says that its strings are not the text, unless `--column` names it.
inline constexpr std::string_view kAlwaysKept = "stoker.always_kept";
inline constexpr std::string_view kNeverGuessed = "stoker.never_guessed";

/// Another: the field's type was chosen to hold the values of the known column too.
inline constexpr std::string_view kWidensKnown = "stoker.widens_known";

/// A key in the metadata of a file's schema, which may repeat. Each value is the dotted name of a
/// field that the file has only because another request named it or a field beside it. The request
/// does not guess such a field, nor count it among all columns.
inline std::string ignored_by_key(size_t request) {
  return "stoker.ignored_by." + std::to_string(request);
}

/// See ChangedRules.
inline constexpr std::string_view kMissingColumnRule =
    "a file that lacks the model's column gives error rows";

/// Where the known columns are, for messages.
inline constexpr std::string_view kEarlierRows = "the output's earlier rows";

/// A column that a request reads.
struct InputColumn {
  std::string name;
  ColumnPath path;
};

/// The field that `path` leads to.
const arrow::Field& field_of(const arrow::FieldVector& columns, const ColumnPath& path);

/// That column, as the table spells it. Throws UsageError unless it can be read as text, with
/// `hint` at the end of the message if it is not there.
InputColumn require_text(const arrow::FieldVector& columns, const NamedInput& input,
                         std::string_view hint = "");

/// A request's last inputs, which are never guessed: its template's, or else its `--pair-column`.
std::vector<NamedInput> further_inputs(const ColumnRequest& request);

/// Those of `--columns`, of any type: all but `ignored` if `names` is empty. Throws UsageError for
/// one that is not there.
std::vector<InputColumn> require_columns(const arrow::FieldVector& columns,
                                         const std::vector<std::string>& names,
                                         const std::set<std::string>& ignored = {});

/// Whether a row has no result without any one of the request's columns. A function that is handed
/// whole rows as Arrow decides that for itself.
bool needs_each_input(const ColumnOptions& request);

/// The names that a request gives in `--column`, `--columns` and its `further_inputs`.
std::vector<std::string> named_columns(const ColumnRequest& request);

/// `--column` and `--pair-column`, which must hold text unless the request is for images. The other
/// columns of a template may also hold scalars.
std::vector<std::string> named_text_columns(const ColumnOptions& request);

std::vector<std::string> names_of(const std::vector<InputColumn>& inputs);

/// The indices of the columns to carry, in order, beginning with the first `known` of `columns`.
/// Throws UsageError for one that is not there.
std::vector<int> kept_columns(const arrow::FieldVector& columns,
                              const std::optional<std::vector<std::string>>& keep,
                              size_t known = 0);

/// What `path.fields` lead to from `column`; null where any struct on the way is.
std::shared_ptr<arrow::Array> field_at(std::shared_ptr<arrow::Array> column,
                                       const ColumnPath& path);

}  // namespace stoker
