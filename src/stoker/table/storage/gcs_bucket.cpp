// Google Cloud Storage.

#include <cerrno>
#include <set>

#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>

#include "stoker/table/storage/bucket.h"

namespace stoker {
namespace {

/// A resumable upload. Arrow cannot abort one: its Abort completes it.
class GcsUpload final : public Upload {
 public:
  explicit GcsUpload(std::shared_ptr<arrow::io::OutputStream> stream)
      : stream_(std::move(stream)) {}

  ~GcsUpload() override {
    if (stream_) abandon_stream(std::move(stream_));
  }

  arrow::Status write(std::string_view piece) override { return stream_->Write(piece); }

  arrow::Status complete() override {
    // A second Close would report success, whatever became of the first.
    if (!stream_) return arrow::Status::IOError("the store did not confirm the upload in time");
    return std::exchange(stream_, nullptr)->Close();
  }

 private:
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

class GcsBucket final : public Bucket {
 public:
  GcsBucket(std::shared_ptr<arrow::fs::FileSystem> files,
            std::shared_ptr<arrow::fs::FileSystem> upload_files)
      : Bucket(std::move(files)), upload_files_(std::move(upload_files)) {}

  /// Unless it is recursive, Arrow's listing leaves out the folders that have no marker object.
  arrow::Result<arrow::fs::FileInfoVector> list(const std::string& folder) override {
    arrow::fs::FileSelector selector;
    selector.base_dir = folder;
    selector.allow_not_found = true;
    selector.recursive = true;
    ARROW_ASSIGN_OR_RAISE(arrow::fs::FileInfoVector all, files().GetFileInfo(selector));
    arrow::fs::FileInfoVector entries;
    std::set<std::string> folders;
    for (arrow::fs::FileInfo& info : all) {
      const size_t slash = info.path().find('/', folder.size() + 1);
      if (slash == std::string::npos && info.IsFile()) {
        entries.push_back(std::move(info));
      } else {
        folders.insert(info.path().substr(0, slash));
      }
    }
    for (const std::string& path : folders)
      entries.emplace_back(path, arrow::fs::FileType::Directory);
    return entries;
  }

  arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> open(
      const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(auto object, Bucket::open(path));
    ARROW_ASSIGN_OR_RAISE(const auto headers, object->ReadMetadata());
    // The store would send it unpacked and from its start, whatever range is asked for.
    if (headers->Get("Content-Encoding").ValueOr("") == "gzip") {
      return arrow::Status::IOError(
          "it is stored with Content-Encoding: gzip, and so cannot be read in ranges; upload it "
          "without that, as a .gz file if you like");
    }
    return object;
  }

  arrow::Result<std::unique_ptr<Upload>> begin_upload(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(auto stream, upload_files_->OpenOutputStream(path));
    return std::make_unique<GcsUpload>(std::move(stream));
  }

  bool is_transient(const arrow::Status& failure) const override {
    return mentions(failure, {"(UNAVAILABLE", "Retry policy exhausted"});
  }

 private:
  /// Only the SDK can repeat a piece of an upload. Its waits cannot be cancelled, so all other
  /// requests go to a client that gives up soon.
  std::shared_ptr<arrow::fs::FileSystem> upload_files_;
};

}  // namespace

arrow::Result<std::shared_ptr<Bucket>> connect_to_gcs(const std::string& bucket) {
  static const arrow::Status loaded = load_store_library("gcs").status();
  ARROW_RETURN_NOT_OK(loaded);

  std::string uri = fmt::format("gs://{}?", bucket);
  std::string emulator =
      first_variable({"CLOUD_STORAGE_EMULATOR_ENDPOINT", "STORAGE_EMULATOR_HOST"});
  if (!emulator.empty()) {
    if (emulator.find("://") == std::string::npos) emulator.insert(0, "http://");
    if (emulator.ends_with('/')) emulator.pop_back();
    const size_t colon = emulator.find("://");
    uri =
        fmt::format("gs://anonymous@{}?scheme={}&endpoint_override={}&", bucket,
                    emulator.substr(0, colon), arrow::util::UriEscape(emulator.substr(colon + 3)));
  }
  ARROW_ASSIGN_OR_RAISE(auto files, arrow::fs::FileSystemFromUri(uri + "retry_limit_seconds=2"));
  ARROW_ASSIGN_OR_RAISE(auto uploads, arrow::fs::FileSystemFromUri(uri + "retry_limit_seconds=60"));

  // A refusal will do: the roles for objects do not include reading the bucket's own metadata.
  const auto whole = files->GetFileInfo(bucket);
  if (whole.ok() && whole->type() == arrow::fs::FileType::NotFound) {
    return arrow::Status::IOError("there is no bucket named ", bucket);
  }
  if (!whole.ok() && arrow::internal::ErrnoFromStatus(whole.status()) != EACCES) {
    return whole.status().WithMessage(
        whole.status().message(), emulator.empty() ? "; outside Google Cloud, name a key file in "
                                                     "GOOGLE_APPLICATION_CREDENTIALS"
                                                   : "");
  }

  auto connected = std::make_shared<GcsBucket>(std::move(files), std::move(uploads));
  if (!emulator.empty()) {
    // Without a key of this kind, deltalake asks the metadata service for a token before it writes.
    constexpr char kNoKey[] =
        R"({"disable_oauth":true,"client_email":"","private_key":"","private_key_id":""})";
    connected->delta_options = {{"google_base_url", emulator},
                                {"google_skip_signature", "true"},
                                {"google_service_account_key", kNoKey},
                                {"allow_http", "true"}};
  }
  return connected;
}

}  // namespace stoker
