#include "stoker/options/labels_file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"

namespace stoker {
namespace {

constexpr int64_t kLargestLabelsFile = kMiB;

/// The file may be a pipe, so its size is not asked for.
std::string read_labels_text(const std::string& path) {
  std::string text(kLargestLabelsFile + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(text.data(), std::ssize(text));
  if (file.gcount() > kLargestLabelsFile) {
    throw UsageError("--labels-file {} is larger than the limit of 1MiB", path);
  }
  if (!file.eof()) {
    throw UsageError("--labels-file {}: {}", path, std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  return text;
}

std::vector<std::string> read_labels(const std::string& path) {
  std::string text = read_labels_text(path);
  if (!is_utf8(text) || text.find('\0') != std::string::npos) {
    throw UsageError("--labels-file {} is not UTF-8; save it so, not as UTF-16 or a code page",
                     path);
  }
  std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> labels;
  for (std::string& line : split(text, '\n')) {
    // Files that were joined have a byte order mark wherever one began.
    if (line.starts_with("\uFEFF")) line.erase(0, 3);
    line.erase(line.find_last_not_of(" \t") + 1).erase(0, line.find_first_not_of(" \t"));
    if (!line.empty()) labels.push_back(std::move(line));
  }
  if (labels.empty()) throw UsageError("--labels-file {} has no label", path);
  return labels;
}

}  // namespace

void read_labels_file(JobOptions& options) {
  constexpr const char* kBoth = "give --labels or --labels-file, not both";
  if (options.labels_file) {
    if (options.labels) throw UsageError(kBoth);
    options.labels = read_labels(*std::exchange(options.labels_file, std::nullopt));
  }
  for (NamedModel& model : options.models) {
    const auto file = model.options.extract("labels_file");
    if (!file) continue;
    naming_model(model.name, [&] {
      if (model.options.contains("labels")) throw UsageError(kBoth);
      model.options["labels"] = read_labels(std::get<std::string>(file.mapped()));
    });
  }
}

}  // namespace stoker
