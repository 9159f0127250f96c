#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include "stoker/base/error.h"
#include "stoker/table/storage/positional_file.h"
#include "stoker/table/storage/storage.h"

namespace stoker::test {

/// The real storage, except that `watch` is called before each operation, and as "published" after
/// each publication. It fails the operation by returning false.
class WatchedStorage final : public Storage {
 public:
  std::function<bool(std::string_view operation, const std::string& path)> watch =
      [](std::string_view, const std::string&) { return true; };

  static constexpr const char* kReason = "planted failure";

  std::optional<FileEntry> find(const std::string& path) override {
    pass<InputError>("find", path);
    return real_->find(path);
  }
  std::vector<FileEntry> list(const std::string& folder) override {
    pass<InputError>("list", folder);
    return real_->list(folder);
  }
  std::shared_ptr<arrow::io::RandomAccessFile> open(const std::string& path) override {
    pass<InputError>("open", path);
    return std::make_shared<Reading>(*this, path, real_->open(path));
  }
  std::unique_ptr<PendingFile> create(const std::string& path) override {
    pass<OutputError>("create", path);
    return std::make_unique<Pending>(*this, path);
  }
  void make_folder(const std::string& folder) override {
    pass<OutputError>("make_folder", folder);
    real_->make_folder(folder);
  }
  void remove(const std::string& path) override {
    pass<OutputError>("remove", path);
    real_->remove(path);
  }

 private:
  struct Reading final : PositionalFile {
    Reading(WatchedStorage& owner, std::string path,
            std::shared_ptr<arrow::io::RandomAccessFile> real)
        : PositionalFile(*real->GetSize()),
          owner(owner),
          path(std::move(path)),
          real(std::move(real)) {}

    arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) override {
      if (!owner.watch("read", path)) return arrow::Status::IOError(kReason);
      return real->ReadAt(position, count, out).status();
    }

    WatchedStorage& owner;
    std::string path;
    std::shared_ptr<arrow::io::RandomAccessFile> real;
  };

  struct Writing final : arrow::io::OutputStream {
    Writing(WatchedStorage& owner, std::string path, std::shared_ptr<arrow::io::OutputStream> real)
        : owner(owner), path(std::move(path)), real(std::move(real)) {}

    using OutputStream::Write;
    arrow::Status Write(const void* data, int64_t count) override {
      if (!owner.watch("write", path)) return arrow::Status::IOError(kReason);
      return real->Write(data, count);
    }
    arrow::Status Close() override { return real->Close(); }
    bool closed() const override { return real->closed(); }
    arrow::Result<int64_t> Tell() const override { return real->Tell(); }

    WatchedStorage& owner;
    std::string path;
    std::shared_ptr<arrow::io::OutputStream> real;
  };

  struct Pending final : PendingFile {
    Pending(WatchedStorage& owner, const std::string& path)
        : owner(owner), path(path), real(owner.real_->create(path)) {}

    std::shared_ptr<arrow::io::OutputStream> stream() override {
      return std::make_shared<Writing>(owner, path, real->stream());
    }
    void publish() override {
      owner.pass<OutputError>("publish", path);
      real->publish();
      owner.pass<OutputError>("published", path);
    }

    WatchedStorage& owner;
    std::string path;
    std::unique_ptr<PendingFile> real;
  };

  template <class E>
  void pass(std::string_view operation, const std::string& path) const {
    if (!watch(operation, path)) throw E("cannot {} {}: {}", operation, path, kReason);
  }

  std::shared_ptr<Storage> real_ = make_storage();
};

}  // namespace stoker::test
