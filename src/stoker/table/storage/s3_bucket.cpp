// Amazon S3, and stores that speak its protocol.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <random>

#include <arrow/filesystem/s3fs.h>
#include <arrow/util/thread_pool.h>
#include <arrow/util/uri.h>

#include "stoker/base/cancellation.h"
#include "stoker/table/storage/aws_settings.h"
#include "stoker/table/storage/bucket.h"

namespace stoker {
namespace {

/// On Arrow's own pool, uploads would queue without bound and could not be cancelled.
class CallingThread final : public arrow::internal::Executor {
 public:
  int GetCapacity() override { return 1; }

 private:
  arrow::Status SpawnReal(arrow::internal::TaskHints, arrow::internal::FnOnce<void()> task,
                          arrow::StopToken, StopCallback&&) override {
    std::move(task)();
    return arrow::Status::OK();
  }
};

class S3Retries final : public arrow::fs::S3RetryStrategy {
 public:
  S3Retries() {
    if (const char* attempts = std::getenv("AWS_MAX_ATTEMPTS")) {
      attempts_ = std::strtoll(attempts, nullptr, 10);
    }
  }

  /// Until then, a failure is more likely a wrong address than an outage.
  void note_that_store_answers() { awaits_outages_ = true; }

  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override {
    if (!error.should_retry || (thread_cancellation && thread_cancellation->requested())) {
      return false;
    }
    if (retries + 1 < (awaits_outages_ ? attempts_ : std::min(attempts_, kFirstContactAttempts)))
      return true;
    awaits_outages_ = false;  // The job fails now, and its other requests should not wait in turn.
    return false;
  }

  /// Short enough for Ctrl-C, and random so that a job's shards do not come back in step.
  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail&, int64_t retries) override {
    const int64_t milliseconds = std::min<int64_t>(25 << std::min<int64_t>(retries, 5), 400);
    return milliseconds + std::random_device()() % (milliseconds / 2);
  }

 private:
  static constexpr int64_t kFirstContactAttempts = 6;

  int64_t attempts_ = 125;
  std::atomic<bool> awaits_outages_ = false;
};

/// A multipart upload.
class S3Upload final : public Upload {
 public:
  explicit S3Upload(std::shared_ptr<arrow::io::OutputStream> stream) : stream_(std::move(stream)) {}

  ~S3Upload() override {
    if (!stream_->closed() && !stream_->Abort().ok()) abandon_stream(std::move(stream_));
  }

  arrow::Status write(std::string_view piece) override {
    ARROW_RETURN_NOT_OK(stream_->Write(piece));
    return stream_->Flush();  // It alone reports a failed piece.
  }

  arrow::Status complete() override { return stream_->Close(); }

 private:
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

class S3Bucket final : public Bucket {
 public:
  using Bucket::Bucket;

  arrow::Result<std::unique_ptr<Upload>> begin_upload(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(auto stream, files().OpenOutputStream(path));
    return std::make_unique<S3Upload>(std::move(stream));
  }
};

/// Arrow's build of curl looks for certificates where its build machine kept them.
std::string certificate_file(const AwsSettings& settings) {
  if (!settings.ca_bundle.empty()) return settings.ca_bundle;
  if (const char* file = std::getenv("SSL_CERT_FILE")) return file;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(file, ignored)) return file;
  }
  return "";
}

/// The region is always given, as Arrow would otherwise ask Amazon for it, whatever the settings.
arrow::Result<std::shared_ptr<arrow::fs::FileSystem>> open_s3(
    const std::string& bucket, const AwsSettings& settings,
    std::shared_ptr<arrow::fs::S3RetryStrategy> retries) {
  using arrow::util::UriEscape;
  std::string uri = fmt::format("s3://{}?region={}&tls_ca_file_path={}", bucket,
                                UriEscape(settings.region), UriEscape(certificate_file(settings)));
  if (!settings.endpoint.empty()) uri += "&endpoint_override=" + UriEscape(settings.endpoint);
  static CallingThread executor;
  auto files = arrow::fs::FileSystemFromUriAndOptions(uri, {{"retry_strategy", std::move(retries)}},
                                                      arrow::io::IOContext(&executor));

  // The AWS SDK must be shut down before its own statics, which exist by now, are destroyed.
  static std::once_flag registered;
  std::call_once(registered, [] { std::atexit(arrow::fs::EnsureFinalized); });
  return files;
}

/// The region that a refusal names as the bucket's, or "".
std::string region_named_by(const arrow::Status& refusal) {
  constexpr std::string_view kLead = "the bucket is located in '";
  const std::string& message = refusal.message();
  const size_t lead = message.find(kLead);
  if (lead == std::string::npos) return "";
  const size_t start = lead + kLead.size();
  return message.substr(start, message.find('\'', start) - start);
}

std::map<std::string, std::string> s3_delta_options(AwsSettings settings) {
  std::map<std::string, std::string> options{{"aws_region", settings.region}};
  if (!settings.ca_bundle.empty()) options["certificate_path"] = settings.ca_bundle;
  if (settings.endpoint.empty()) return options;
  options["aws_endpoint"] = settings.endpoint;
  if (settings.endpoint.starts_with("http://")) options["allow_http"] = "true";

  // Given an endpoint, deltalake reads no profile, and would ask EC2 for credentials.
  if (!first_variable({"AWS_ACCESS_KEY_ID"}).empty()) return options;
  for (const char* key : {"aws_access_key_id", "aws_secret_access_key", "aws_session_token"}) {
    if (!settings.profile[key].empty()) options[key] = settings.profile[key];
  }
  if (!options.contains("aws_access_key_id")) options["AWS_FORCE_CREDENTIAL_LOAD"] = "true";
  return options;
}

}  // namespace

arrow::Result<std::shared_ptr<Bucket>> connect_to_s3(const std::string& bucket) {
  static const arrow::Status loaded = load_store_library("s3").status();
  ARROW_RETURN_NOT_OK(loaded);
  ARROW_ASSIGN_OR_RAISE(AwsSettings settings, read_aws_settings());
  if (settings.region.empty()) settings.region = "us-east-1";

  const auto retries = std::make_shared<S3Retries>();
  ARROW_ASSIGN_OR_RAISE(auto files, open_s3(bucket, settings, retries));
  // Any answer will do, a refusal too: a user's rights may cover only some of the bucket's keys.
  const auto whole = files->GetFileInfo(bucket);
  if (whole.ok() && whole->type() == arrow::fs::FileType::NotFound) {
    return arrow::Status::IOError("there is no bucket named ", bucket);
  }
  if (mentions(whole.status(), {"NETWORK_CONNECTION"})) return whole.status();
  if (const std::string region = region_named_by(whole.status()); !region.empty()) {
    settings.region = region;
    ARROW_ASSIGN_OR_RAISE(files, open_s3(bucket, settings, retries));
  }
  retries->note_that_store_answers();

  auto connected = std::make_shared<S3Bucket>(std::move(files));
  connected->delta_options = s3_delta_options(settings);
  return connected;
}

}  // namespace stoker
