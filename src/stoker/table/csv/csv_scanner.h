#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/text/record_cursor.h"

namespace stoker {

/// What ends the fields and the lines of a file.
struct CsvSeparators {
  /// For a file of one column, in which a comma is text.
  static constexpr char kNoDelimiter = '\n';

  char delimiter = ',';
  bool cr_ends_lines = false;  ///< LF and CRLF always do.
};

/// Splits text of one dialect into records and fields. Arrow's reader is not used because it cannot
/// say where a bad row was, nor carry on after a stray quote.
///
/// A quote inside an unquoted field is text. A record whose quotes break the rules is only its
/// first line, so that the lines after it are still read as rows.
class CsvScanner : public RecordScanner {
 public:
  struct Field {
    std::string_view text;  ///< Without the quotes around it.
    bool is_quoted = false;
    bool has_escapes = false;
    bool is_padded = false;  ///< After a delimiter and a space, where padding is expected.

    bool is_null() const { return text.empty() && !is_quoted; }
  };

  // What `fault` can be.
  static constexpr std::string_view kNeverClosed = "a field opens a quote that is never closed";
  static constexpr std::string_view kClosedEarly =
      "a field opens a quote that does not close at the field's end";
  static constexpr std::string_view kClosedLater =
      "a field opens a quote that closes only in a later row";

  /// `quoting` is not kAuto.
  CsvScanner(CsvSeparators separators, Quoting quoting)
      : separators_(separators), quoting_(quoting) {}

  /// A scanner of the same rows in another dialect.
  CsvScanner with_quoting(Quoting quoting) const;

  /// From now on a row has `columns` fields, with spaces before an opening quote only if
  /// `is_padded`. A row of only delimiters is passed over unless `null_rows_count`.
  void expect(size_t columns, bool is_padded, bool null_rows_count = false);

  std::optional<Record> scan(std::string_view text, bool is_all) override;
  Entry entry() const override { return Entry::kByScanning; }

  /// Of the record scanned last; no more than one past the limit on columns.
  const std::vector<Field>& fields() const { return fields_; }

  /// The number of fields, less the empty ones at the end.
  size_t filled_fields() const;

  /// Whether the record scanned last has the expected number of fields, empty extra ones aside.
  bool has_expected_fields() const;

  /// What is wrong with the quotes of the record scanned last, or "".
  std::string_view fault() const { return fault_; }

  /// With a fault: the text as far as it was read, which can be more than the record.
  std::string_view faulty_text() const { return faulty_text_; }

  bool is_well_formed() const { return fault_.empty() && has_expected_fields(); }

  /// The index of a field of the record scanned last that holds a line end, or -1.
  int multiline_field() const { return multiline_field_; }

  /// A field's value, which may be held in `scratch`.
  std::string_view value(const Field& field, std::string& scratch) const;

  /// 0 until `expect`.
  size_t columns() const { return columns_; }
  CsvSeparators separators() const { return separators_; }
  Quoting quoting() const { return quoting_; }

  /// Takes the first line off `text`, and returns it without its line end.
  std::string_view take_line(std::string_view& text) const;

 protected:
  void set_quoting(Quoting quoting) { quoting_ = quoting; }
  void set_fault(std::string_view fault) { fault_ = fault; }

 private:
  std::optional<Record> split(std::string_view text, bool is_all, Quoting quoting);
  std::optional<Record> scan_blank_line(std::string_view text, bool is_all);
  size_t find_closing_quote(std::string_view text, size_t from, Field& field) const;
  size_t find_line_end(std::string_view text, size_t from) const;
  bool has_mostly_whole_rows(std::string_view lines) const;
  bool is_blank() const;
  char line_end() const { return separators_.cr_ends_lines ? '\r' : '\n'; }

  CsvSeparators separators_;
  Quoting quoting_;
  size_t columns_ = 0;
  bool null_rows_count_ = false;
  bool is_padded_ = true;

  std::vector<Field> fields_;
  int multiline_field_ = -1;
  std::string_view fault_;
  std::string_view faulty_text_;
  size_t blank_bytes_ = 0;  ///< Of the blank lines ahead that are known to have a row after them.
};

}  // namespace stoker
