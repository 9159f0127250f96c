#include "stoker/base/urls.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <filesystem>

#include <arrow/util/string.h>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"

namespace stoker {
namespace {

using arrow::internal::AsciiToLower;

bool is_bucket_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

/// Hadoop writes `file:/` before a path as it is, while `file:///` comes from programs that escape
/// it. Each gets the other's at times, so a name is read the unusual way if only that one exists.
std::string unescaped_file_path(std::string_view path, bool is_usually_escaped) {
  std::string plain;
  for (const std::string& name : split(path.substr(1), '/')) {
    plain += '/';
    const std::string decoded = percent_decoded(name);
    const auto exists = [&](const std::string& candidate) {
      std::error_code ignored;
      return std::filesystem::exists(plain + candidate, ignored);
    };
    const bool is_literal = decoded == name ||
                            decoded.find_first_of(std::string_view("/\0", 2)) != decoded.npos ||
                            (exists(name) && !(is_usually_escaped && exists(decoded)));
    plain += is_literal ? name : decoded;
  }
  return plain;
}

/// Only Azure's own domains pass, since credentials are sent to the host.
std::string azure_authority(const std::string& authority) {
  constexpr std::array kDomains = {"core.windows.net", "core.usgovcloudapi.net",
                                   "core.chinacloudapi.cn"};
  const size_t at = authority.find('@');
  const std::string container = authority.substr(0, at);
  const std::string account = authority.substr(at + 1, authority.find('.', at) - at - 1);
  for (const char* domain : kDomains) {
    const auto spelled = [&](const char* service) {
      return fmt::format("{}@{}.{}.{}", container, account, service, domain);
    };
    if (is_bucket_name(container) && is_bucket_name(account) &&
        (authority == spelled("dfs") || authority == spelled("blob"))) {
      return spelled("dfs");
    }
  }
  throw UsageError(
      "an Azure path is abfss://container@account.dfs.core.windows.net/path; give credentials in "
      "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING");
}

void refuse_secret_in_query(const std::string& scheme, std::string_view key) {
  const std::string query = AsciiToLower(key.substr(std::min(key.find('?'), key.size())));
  for (const char* name : {"sig=", "signature=", "secret=", "token="}) {
    if (query.find(name) == std::string::npos) continue;
    throw UsageError(
        "a path that begins with {}:// takes no token after a ?, where logs would show it; give "
        "credentials in the environment, such as a SAS token in AZURE_STORAGE_SAS_TOKEN",
        scheme);
  }
}

}  // namespace

bool is_url(std::string_view path) {
  // With one slash too, as Spark spells dbfs:/ and file:/, and as pathlib leaves s3://.
  const size_t end = path.find(":/");
  return end != std::string_view::npos && end > 0 &&
         std::ranges::all_of(path.substr(0, end), [](unsigned char c) { return std::isalnum(c); });
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    uint8_t byte = 0;
    if (text[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
      plain += static_cast<char>(byte);
      at += 2;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

std::string as_local_path(const std::string& path) {
  if (!is_url(path)) return path;
  const std::string scheme = AsciiToLower(path.substr(0, path.find(':')));
  std::string_view rest = std::string_view(path).substr(scheme.size() + 1);
  if (scheme == "dbfs") {
    while (rest.starts_with("//")) rest.remove_prefix(1);
    return fmt::format("{}{}", rest.starts_with("/Volumes/") ? "" : "/dbfs", rest);
  }
  if (scheme != "file") return path;
  if (!rest.starts_with("//")) return unescaped_file_path(rest, /*is_usually_escaped=*/false);
  rest.remove_prefix(rest.starts_with("//localhost/") ? 11 : 2);
  return rest.starts_with('/') ? unescaped_file_path(rest, /*is_usually_escaped=*/true) : path;
}

std::string canonical_path(const std::string& path) {
  if (std::string local = as_local_path(path); !is_url(local)) return local;
  const size_t start = std::min(path.find_first_not_of('/', path.find(':') + 1), path.size());
  const std::string prefix = AsciiToLower(path.substr(0, start));
  const size_t slash = std::min(path.find('/', start), path.size());
  std::string scheme = prefix.substr(0, prefix.find(':'));
  std::string authority = path.substr(start, slash - start);
  const std::string key = path.substr(slash);

  if (prefix == "s3://" || prefix == "s3a://" || prefix == "s3n://") {
    scheme = "s3";
    if (!is_bucket_name(authority)) {
      throw UsageError(
          "an S3 path is s3://bucket/key; give keys and the server in AWS_ACCESS_KEY_ID, "
          "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL");
    }
  } else if (prefix == "gs://" || prefix == "gcs://") {
    scheme = "gs";
    if (!is_bucket_name(authority)) {
      throw UsageError(
          "a Google Cloud Storage path is gs://bucket/key; name a key file in "
          "GOOGLE_APPLICATION_CREDENTIALS");
    }
  } else if (prefix == "abfss://" || prefix == "abfs://" || prefix == "wasbs://") {
    scheme = "abfss";
    authority = azure_authority(AsciiToLower(authority));
  } else if (scheme == "file") {
    throw UsageError("file:// is followed by an absolute path, as in file:///data/posts/");
  } else {
    throw UsageError(
        "{} is not supported; give a local path, or one that begins with s3://, gs://, abfss://, "
        "dbfs:/ or file://",
        prefix);
  }
  refuse_secret_in_query(scheme, key);
  // As in Hadoop, two slashes are one, and "." and ".." are resolved.
  return fmt::format("{}://{}{}", scheme, authority,
                     std::filesystem::path(key).lexically_normal().native());
}

std::string without_url_queries(std::string_view message) {
  std::string line(message);
  std::ranges::replace_if(line, [](unsigned char c) { return std::isspace(c); }, ' ');
  for (size_t url = line.find("://"); url != line.npos; url = line.find("://", url + 1)) {
    const size_t end = std::min(line.find(' ', url), line.size());
    const size_t query = line.find('?', url);
    if (query < end) line.erase(query, std::min(line.find_first_of("'\")", query), end) - query);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

}  // namespace stoker
