#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/table/input_table.h"
#include "stoker/table/storage/positional_file.h"

namespace stoker::test {

/// Files that can only be read, by their full paths. It counts the bytes read from them.
class MemoryFiles final : public Storage {
 public:
  std::map<std::string, std::string> files;
  std::atomic<int64_t> bytes_read = 0;

  std::optional<FileEntry> find(const std::string& path) override {
    if (files.contains(path)) return FileEntry{path, std::ssize(files.at(path)), false};
    const std::string prefix = join_path(path, "");
    const auto inside = files.lower_bound(prefix);
    if (inside == files.end() || !inside->first.starts_with(prefix)) return std::nullopt;
    return FileEntry{path, 0, true};
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const std::string prefix = join_path(folder, "");
    std::vector<FileEntry> entries;
    for (auto at = files.lower_bound(prefix); at != files.end() && at->first.starts_with(prefix);
         ++at) {
      const std::string path = at->first.substr(0, at->first.find('/', prefix.size()));
      if (entries.empty() || entries.back().path != path) entries.push_back(*find(path));
    }
    return entries;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override {
    return std::make_shared<File>(files.at(path), bytes_read);
  }

  std::unique_ptr<PendingFile> create(const std::string&) override { refuse(); }
  void make_folder(const std::string&) override { refuse(); }
  void remove(const std::string&) override { refuse(); }

 private:
  class File final : public PositionalFile {
   public:
    File(const std::string& bytes, std::atomic<int64_t>& counter)
        : PositionalFile(std::ssize(bytes)), bytes_(bytes), counter_(counter) {}

   private:
    arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) override {
      counter_ += count;
      bytes_.copy(reinterpret_cast<char*>(out), count, position);
      return arrow::Status::OK();
    }

    const std::string& bytes_;
    std::atomic<int64_t>& counter_;
  };

  [[noreturn]] static void refuse() { throw std::logic_error("a reader changed the storage"); }
};

/// Appends a line for each row: its carried values between bars, and then " ! " and any error.
inline void describe_rows(const InputRows& rows, std::vector<std::string>& lines) {
  const size_t first = lines.size();
  for (int64_t row = 0; row < rows.carried->num_rows(); ++row) {
    std::string& line = lines.emplace_back();
    for (int column = 0; column < rows.carried->num_columns(); ++column) {
      if (column > 0) line += '|';
      line += rows.carried->column(column)->GetScalar(row).ValueOrDie()->ToString();
    }
  }
  for (const RowError& error : rows.errors) lines.at(first + error.row) += " ! " + error.reason;
  for (const RequestedColumns& requested : rows.inputs) {
    for (const auto& [row, reason, may_pass] : requested.errors)
      lines.at(first + row) += " ! " + reason;
  }
}

/// An input in memory. `--input` is the folder /in unless it is set otherwise.
struct MemoryInput {
  std::shared_ptr<MemoryFiles> storage = std::make_shared<MemoryFiles>();
  ReadOptions options;
  Cancellation cancellation;
  std::vector<std::string> notices;

  MemoryInput() { options.input = {"/in"}; }
  MemoryInput(const std::string& name, std::string bytes) : MemoryInput() {
    add(name, std::move(bytes));
  }

  ColumnRequest& request() { return options.requests.front(); }

  void add(const std::string& name, std::string bytes) {
    storage->files["/in/" + name] = std::move(bytes);
  }

  std::unique_ptr<InputTable> open(const TableHooks& hooks = {}) {
    const Notify notify = [this](std::string_view notice) { notices.emplace_back(notice); };
    return open_input_table(options, storage, notify, cancellation, hooks);
  }

  /// Every row, as from `describe_rows`.
  std::vector<std::string> rows(const TableHooks& hooks = {}) {
    const std::unique_ptr<InputTable> table = open(hooks);
    std::vector<std::string> lines;
    for (size_t partition = 0; partition < table->partition_bytes().size(); ++partition) {
      const std::unique_ptr<RowSource> source = table->read(partition, 0);
      while (const auto batch = source->next(1000, 1 << 20)) describe_rows(*batch, lines);
    }
    return lines;
  }
};

}  // namespace stoker::test
