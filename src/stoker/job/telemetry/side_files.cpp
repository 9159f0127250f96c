#include "stoker/job/telemetry/side_files.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include <arrow/io/interfaces.h>
#include <unistd.h>

#include "stoker/base/arrow_status.h"
#include "stoker/job/output/output_path.h"
#include "stoker/table/storage/storage.h"

namespace stoker {
namespace {

void check_side_file(std::string_view flag, const std::string& path, const JobOptions& options,
                     const InputTable& input) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::shared_ptr<Storage> storage = make_storage();
  const bool is_folder = is_url(path) ? storage->find(path).value_or(FileEntry()).is_folder
                                      : fs::is_directory(path, ignored);
  if (path == "-" || path.ends_with('/') || is_folder) {
    throw UsageError("{} takes the name of a file, not '{}'", flag, path);
  }

  const fs::path file = resolved_path(path);
  const fs::path output = options.output.empty() ? "" : resolved_path(options.output);
  if (file == output) throw UsageError("{} and --output are both {}", flag, path);
  const bool is_hidden = file.filename().string().find_first_of("_.") == 0;
  if (file.parent_path() == output) {
    if (is_hidden) return;
    throw UsageError(
        "{} {} would be taken for one of the output's parts; put it elsewhere, or begin its "
        "name with _",
        flag, path);
  }

  const bool exists = fs::exists(path, ignored);
  const auto is_same = [&](const InputFile& other) {
    return other.path == path || (exists && fs::equivalent(path, other.path, ignored));
  };
  if (std::ranges::any_of(input.files(), is_same)) {
    throw UsageError("{} {} is one of the input's files", flag, path);
  }
  const auto reads_it = [&](const std::string& source) { return would_be_read(source, path); };
  if (!is_hidden && std::ranges::any_of(options.input, reads_it)) {
    throw UsageError(
        "{} {} would be taken for input by the next run or shard; put it elsewhere, or begin "
        "its name with _",
        flag, path);
  }
  if (is_url(path)) {
    storage->create(path);  // It is discarded, having shown the right to write.
    return;
  }
  // The job makes the folders on the way to its output.
  const bool beside_output = output.string().starts_with((file.parent_path() / "").string());
  if (access(exists ? path.c_str() : file.parent_path().c_str(), W_OK) == 0) return;
  if (errno != ENOENT || !beside_output) {
    throw UsageError("{} {} cannot be written: {}", flag, path,
                     std::generic_category().message(errno));
  }
}

}  // namespace

void check_side_files(const JobOptions& options, const InputTable& input,
                      std::vector<SideFile> more) {
  if (options.stats) more.push_back({"--stats", *options.stats});
  if (options.report) more.push_back({"--report", *options.report});
  if (options.trace) more.push_back({"--trace", *options.trace});
  for (auto file = more.begin(); file != more.end(); ++file) {
    check_side_file(file->flag, file->path, options, input);
    for (auto other = more.begin(); other != file; ++other) {
      if (resolved_path(other->path) != resolved_path(file->path)) continue;
      throw UsageError("{} and {} are both {}", other->flag, file->flag, file->path);
    }
  }
}

void write_side_file(const SideFile& file, std::string_view text) {
  if (is_url(file.path)) {
    const std::unique_ptr<PendingFile> object = make_storage()->create(file.path);
    check<OutputError>(object->stream()->Write(text), "cannot write " + file.path);
    return object->publish();
  }
  std::ofstream stream(file.path);
  stream << text;
  stream.close();
  if (!stream) {
    throw OutputError("the work is done, but {} {} could not be written: {}", file.flag, file.path,
                      std::generic_category().message(errno));
  }
}

}  // namespace stoker
