#include "stoker/job/output/part_origin.h"

#include <algorithm>
#include <set>

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/sizes.h"
#include "stoker/predictor/image_input.h"
#include "stoker/table/storage/for_each_file.h"
#include "stoker/task/image_task.h"

namespace stoker {
namespace {

constexpr int64_t kComparedBatchRows = 4096;
constexpr int64_t kComparedBatchBytes = 4 * kMiB;

/// Reading more than this again takes long enough to be explained.
constexpr int64_t kQuicklyComparedBytes = 512 * kMiB;

void add_stamp(Digest& digest, const FileStamp& stamp) {
  digest.add(fmt::format("{} {} {}", stamp.size, stamp.modified_ns, stamp.changed_ns));
}

}  // namespace

InputVersion::InputVersion(const JobDefinition& job) : job_(job) {
  const std::vector<InputFile>& files = job.input.files();
  if (files.empty()) return;
  std::vector<FileStamp> stamps(files.size());
  for_each_file(files.size(), is_url(files[0].path),
                [&](size_t file) { stamps[file] = job.input_storage->stamp_of(files[file].path); });
  Digest digest;
  for (const FileStamp& stamp : stamps) add_stamp(digest, stamp);
  stamp_ = digest.hex();
  const auto latest = std::ranges::max_element(stamps, {}, [](const FileStamp& stamp) {
    return std::pair(stamp.changed_ns, stamp.modified_ns);
  });
  last_changed_file_ = files[latest - stamps.begin()].path;
}

void InputVersion::Recorder::add(const InputRows& rows) {
  arrow::ArrayVector columns = rows.carried->columns();
  for (const RequestedColumns& input : rows.inputs)
    columns.insert(columns.end(), input.columns.begin(), input.columns.end());
  for (int64_t row = 0; row < rows.carried->num_rows(); ++row) {
    for (const auto& column : columns) {
      if (rows_.add(*column, row)) continue;
      rows_.chain.add_bytes(unwrap(column->GetScalar(row), "hashing a row")->ToString());
    }
  }
  const std::vector<ModelDefinition>& models = version_.job_.models;
  // Row by row, so that the hash does not depend on where batches end.
  for (int64_t row = 0; version_.job_.reads_images() && row < rows.carried->num_rows(); ++row) {
    std::set<std::string> paths;
    for (size_t index = 0; index < models.size(); ++index) {
      if (!models[index].model.image) continue;
      for (std::string& path : image_paths(rows.inputs[index].columns.front()->Slice(row, 1)))
        paths.insert(std::move(path));
    }
    for (const std::string& path : paths) add_image(as_local_path(path));
  }
}

void InputVersion::Recorder::add_image(const std::string& path) {
  const JobDefinition& job = version_.job_;
  if (is_url(path)) {
    // A column's URLs are never fetched, and a listed object is not fetched a second time.
    if (!job.input.lists_images()) return;
    add_stamp(image_stamps_, job.input_storage->stamp_of(path));
    return add_stamp(images_, job.input_storage->stamp_of(path));
  }
  throw_if_thread_cancelled();
  try {
    Storage& storage = *version_.image_storage_;
    const FileStamp stamp = storage.find(path).value_or(FileEntry()).stamp;
    add_stamp(image_stamps_, stamp);
    if (!reads_images_) return;
    const auto file = storage.open(path);
    const int64_t size = unwrap<InputError>(file->GetSize(), path);
    images_.add(std::to_string(size));
    if (size <= kMaxImageBytes) images_.add(*file, 0, size, path);
  } catch (const InputError&) {
    images_.add("");  // It is an error row.
  }
}

PartOrigin InputVersion::Recorder::origin() const {
  PartOrigin origin{.input_stamp = version_.stamp_,
                    .rows = fmt::format("{:016x}", rows_.chain.hash)};
  if (version_.job_.reads_images()) {
    origin.image_stamps = image_stamps_.hex();
    origin.images = images_.hex();
  }
  return origin;
}

/// Returns the parts that only their images' content can decide.
InputVersion::Parts InputVersion::compare(const Parts& parts, bool reads_images,
                                          std::optional<PartStart>& stale) const {
  Parts undecided;
  std::unique_ptr<RowSource> source;
  PartStart position;
  // Moves on to the row `end`. False if the partition ends before it.
  const auto read_to = [&](int64_t end, Recorder* recorder) {
    while (position.first_row < end) {
      throw_if_thread_cancelled();
      const std::optional<InputRows> rows =
          source->next(std::min(kComparedBatchRows, end - position.first_row), kComparedBatchBytes);
      if (!rows) return false;
      if (recorder) recorder->add(*rows);
      position.first_row += rows->carried->num_rows();
    }
    return true;
  };
  for (const auto& [start, part] : parts) {
    if (!source || position.partition != start.partition) {
      source = job_.input.read(start.partition, start.first_row);
      position = start;
    }
    Recorder recorder(*this, reads_images);
    const int64_t end = start.first_row + part->rows;
    const bool has_as_many = read_to(start.first_row, nullptr) && read_to(end, &recorder) &&
                             !(part->ends_partition && read_to(end + 1, nullptr));
    const PartOrigin now = recorder.origin();
    const PartOrigin& then = part->origin.value();
    if (!has_as_many || now.rows != then.rows || (reads_images && now.images != then.images)) {
      stale = start;
      return {};
    }
    if (now.image_stamps != then.image_stamps) undecided.emplace(start, part);
  }
  return undecided;
}

std::optional<PartStart> InputVersion::find_stale(const std::map<PartStart, PartExtent>& parts,
                                                  const Notify& notify) const {
  // The stamp of the input's files says nothing of the images that a column names.
  const std::string no_images = Digest().hex();
  Parts doubted;
  int64_t bytes = 0;
  for (const auto& [start, part] : parts) {
    if (!part.origin) continue;
    const bool names_images =
        job_.reads_images() && !job_.input.lists_images() && part.origin->images != no_images;
    if (has_stamp_of(*part.origin) && !names_images) continue;
    doubted.emplace(start, &part);
    bytes += part.input_bytes;
  }
  if (bytes > kQuicklyComparedBytes) {
    notify(fmt::format("comparing {} of input with what the finished parts were made from",
                       format_size(bytes)));
  }
  std::optional<PartStart> stale;
  compare(compare(doubted, /*reads_images=*/false, stale), /*reads_images=*/true, stale);
  return stale;
}

}  // namespace stoker
