#pragma once

// The bases of a file and a reader that pass on to another whatever they do not override.

#include <memory>
#include <utility>

#include "stoker/table/table_file.h"

namespace stoker {

class WrappedReader : public ExtentReader {
 public:
  explicit WrappedReader(std::unique_ptr<ExtentReader> stored) : stored_(std::move(stored)) {}

  int64_t skip(int64_t rows) override { return stored_->skip(rows); }
  int64_t stored_offset() const override { return stored_->stored_offset(); }
  bool extend_to(int64_t end) override { return stored_->extend_to(end); }

 protected:
  ExtentReader& stored() { return *stored_; }

 private:
  std::unique_ptr<ExtentReader> stored_;
};

class WrappedFile : public TableFile {
 public:
  explicit WrappedFile(std::unique_ptr<TableFile> stored)
      : TableFile(stored->context(), stored->file()), stored_(std::move(stored)) {}

  std::shared_ptr<arrow::Schema> read_schema() const override { return stored_->read_schema(); }
  std::vector<Cut> find_cuts(const std::vector<int64_t>& offsets,
                             int64_t tolerance) const override {
    return stored_->find_cuts(offsets, tolerance);
  }
  std::optional<int64_t> known_rows(Extent extent) const override {
    return stored_->known_rows(extent);
  }
  void note_changed_rules_throughout() const override { stored_->note_changed_rules_throughout(); }

 protected:
  const TableFile& stored() const { return *stored_; }

 private:
  std::unique_ptr<TableFile> stored_;
};

}  // namespace stoker
