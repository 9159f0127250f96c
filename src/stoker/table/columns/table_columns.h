#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/base/row_stream.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_request.h"
#include "stoker/table/files/find_files.h"

namespace stoker {

/// The columns that an input's files have between them, those of them that are requested or kept,
/// and how each file supplies those. Immutable.
class TableColumns {
 public:
  /// `schemas` has each file's, null for an empty one. `input` must outlive this. Throws UsageError
  /// for a `--column` or `--keep` that the input does not have, and InputError for files that
  /// disagree about a column that is read.
  TableColumns(const FoundInput& input, const std::vector<std::shared_ptr<arrow::Schema>>& schemas,
               const ReadOptions& options, const Notify& notify);

  const std::shared_ptr<arrow::Schema>& carried_schema() const { return carried_schema_; }
  const std::vector<InputColumn>& inputs(size_t request) const {
    return requests_.at(request).inputs;
  }

  /// See ChangedRules.
  const std::set<std::string>& changed_rules() const { return changed_rules_; }

  /// What to read of a file; null for an empty one.
  const Selection* selection(size_t file) const;

  /// Gives rows that were read with `selection(file)` the table's columns and types.
  InputRows conform(size_t file, FileRows rows) const;

 private:
  /// What the files with one schema share.
  struct Layout {
    std::shared_ptr<arrow::Schema> schema;
    size_t first_file = 0;
    std::vector<int> column_of_field = {};  ///< -1 for a field that the table does not declare.
    Selection selection = {};
    std::vector<int> selected_of_column = {};  ///< An index into `selection.fields`, or -1.

    /// By request: the inputs that the files have no field for.
    std::vector<std::vector<const InputColumn*>> missing_inputs = {};

    /// Fields of structs, which casts match exactly.
    std::set<ColumnPath> respelled_inputs = {};
  };

  struct Request {
    std::vector<InputColumn> inputs;
    bool reads_text = true;
  };

  void gather_layouts(const std::vector<std::shared_ptr<arrow::Schema>>& schemas);
  void gather_columns(const arrow::FieldVector& known);
  void invent_columns(const ReadOptions& options);
  void invent_requested_columns(const ReadOptions& options);
  std::set<int> columns_marked(std::string_view key) const;
  Request choose_inputs(const ColumnRequest& request, size_t index, const Notify& notify) const;

  /// Known columns in the order of `--keep` must not change the order in which a model gets them.
  void sort_as_stored(std::vector<InputColumn>& inputs) const;
  InputColumn choose_text(const ColumnRequest& request, const std::set<std::string>& ignored,
                          const Notify& notify) const;
  InputColumn find_text(const NamedInput& input) const;
  void choose_carried(const ReadOptions& options);
  void select_fields(Layout& layout) const;
  void find_inputs(Layout& layout, const Request& request, bool needs_each);
  void repair_strings_of(size_t file, arrow::ArrayVector& carried,
                         std::vector<RowError>& errors) const;

  /// One of a request's columns that the file does not supply, or null.
  const InputColumn* missing_input(size_t file, size_t request) const;
  std::shared_ptr<arrow::Array> column_of(size_t file, const FileRows& rows, int column) const;

  /// Makes each request's columns null in its own error rows and in those that could not be read.
  void blank_error_rows(InputFormat format, InputRows& rows) const;

  const FoundInput& input_;
  bool knows_only_kept_;  ///< Earlier rows may have had other columns than the known ones.
  std::vector<Layout> layouts_;
  std::vector<int> layout_of_file_;

  arrow::FieldVector columns_;    ///< The known ones first.
  std::set<int> folder_columns_;  ///< Those that come only from folder names.
  std::set<int> absent_columns_;  ///< Those that are only requested, and so are never carried.
  bool are_invented_ = false;     ///< Nothing tells what columns the input has.
  std::vector<std::string> conflicts_;  ///< By column: why it cannot be read, or "".

  std::vector<Request> requests_;
  std::vector<int> carried_;
  std::shared_ptr<arrow::Schema> carried_schema_;
  std::set<std::string> changed_rules_;
};

}  // namespace stoker
