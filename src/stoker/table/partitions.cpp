#include "stoker/table/partitions.h"

#include <algorithm>

#include "stoker/base/arithmetic.h"
#include "stoker/table/limits.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

struct FilesToDivide {
  std::vector<int64_t> sizes;
  const TableFiles* cuttable = nullptr;  ///< Null if each file stays whole.
  int64_t columns = 0;
};

/// Each part has a footer that lists every column, so a wider table needs larger partitions.
constexpr int64_t kWideTableColumns = 1000;

/// Cuts each file near its `offsets`, as far as it can be.
std::vector<FilePiece> cut_files(const FilesToDivide& files,
                                 const std::vector<std::vector<int64_t>>& offsets,
                                 int64_t tolerance) {
  std::vector<std::vector<Cut>> cuts(files.sizes.size());
  if (const TableFiles* tables = files.cuttable) {
    for_each_file(tables->size(), are_remote(*tables), [&](size_t file) {
      if (!offsets[file].empty()) cuts[file] = (*tables)[file]->find_cuts(offsets[file], tolerance);
    });
  }

  std::vector<FilePiece> pieces;
  for (size_t file = 0; file < files.sizes.size(); ++file) {
    const int64_t size = files.sizes[file];
    Cut last;
    for (const Cut cut : cuts[file]) {
      if (cut.position <= last.position || cut.offset <= last.offset || cut.offset >= size)
        continue;
      pieces.push_back({file, {last.position, cut.position}, cut.offset - last.offset});
      last = cut;
    }
    pieces.push_back({file, {.begin = last.position}, size - last.offset});
  }
  return pieces;
}

/// Cuts each file of more than `max_bytes` evenly, and packs the pieces up to `max_bytes`.
std::vector<Partition> divide_by_size(const FilesToDivide& files, int64_t max_bytes) {
  std::vector<std::vector<int64_t>> offsets(files.sizes.size());
  for (size_t file = 0; file < files.sizes.size(); ++file) {
    const int64_t size = files.sizes[file];
    const int64_t count = size <= max_bytes ? 1 : ceil_div(size, max_bytes);
    for (int64_t index = 1; index < count; ++index) {
      offsets[file].push_back(multiply_divide(size, index, count));
    }
  }

  std::vector<Partition> partitions(1);
  int64_t bytes = 0;
  for (const FilePiece& piece : cut_files(files, offsets, max_bytes / 16)) {
    if (bytes > 0 && piece.bytes > 0 && piece.bytes > max_bytes - bytes) {
      partitions.emplace_back();
      bytes = 0;
    }
    partitions.back().push_back(piece);
    bytes += piece.bytes;
  }
  return partitions;
}

/// Cuts the files, taken as one run of bytes, into `count` equal shares. There are fewer where a
/// file cannot be cut.
std::vector<Partition> divide_by_count(const FilesToDivide& files, int64_t total, int64_t count) {
  const int64_t tolerance = total / count / 16;
  std::vector<std::vector<int64_t>> offsets(files.sizes.size());
  int64_t start = 0;
  int64_t share = 1;
  for (size_t file = 0; file < files.sizes.size(); ++file) {
    const int64_t end = start + files.sizes[file];
    for (; share < count && multiply_divide(total, share, count) < end; ++share) {
      const int64_t at = multiply_divide(total, share, count);
      if (std::min(at - start, end - at) > tolerance) offsets[file].push_back(at - start);
    }
    start = end;
  }

  // A piece goes to the share that holds its middle, unless a later share would then get none.
  const std::vector<FilePiece> pieces = cut_files(files, offsets, tolerance);
  std::vector<Partition> partitions;
  start = 0;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const int64_t begun = std::ssize(partitions);
    const bool is_due = start + pieces[index].bytes / 2 >= multiply_divide(total, begun, count);
    const bool is_needed = static_cast<int64_t>(pieces.size() - index) <= count - begun;
    if (begun == 0 || (begun < count && (is_due || is_needed))) partitions.emplace_back();
    partitions.back().push_back(pieces[index]);
    start += pieces[index].bytes;
  }
  if (partitions.empty()) partitions.emplace_back();
  return partitions;
}

std::vector<Partition> divide_as_asked(const FilesToDivide& files, const ReadOptions& options) {
  int64_t total = 0;
  for (const int64_t size : files.sizes) total += size;
  const int64_t max_bytes =
      options.max_partition_bytes.value_or(default_partition_bytes(total, files.columns));
  const int64_t count_by_size = total <= max_bytes ? 1 : ceil_div(total, max_bytes);

  int64_t count = options.partitions.value_or(0);
  if (options.max_partition_bytes) count = std::max(count, count_by_size);
  if (count > int64_t{kMaxPartitions}) {
    throw UsageError(
        "--partitions and --max-partition-bytes ask for {} partitions; the limit is {}", count,
        kMaxPartitions);
  }
  return options.partitions ? divide_by_count(files, total, count)
                            : divide_by_size(files, max_bytes);
}

}  // namespace

int64_t default_partition_bytes(int64_t total, int64_t columns) {
  const int64_t least = columns > kWideTableColumns ? columns * (16 << 10) : 0;
  return std::clamp<int64_t>(std::max(ceil_div(total, 64), least), int64_t{256} << 10,
                             int64_t{128} << 20);
}

std::vector<Partition> divide_into_partitions(const TableFiles& files, const ReadOptions& options,
                                              int64_t columns) {
  FilesToDivide to_divide{.sizes = {}, .cuttable = &files, .columns = columns};
  int64_t total = 0;
  for (const auto& file : files) total += to_divide.sizes.emplace_back(file->file().size);
  const int64_t usual = default_partition_bytes(total, 0);
  if (!options.partitions && !options.max_partition_bytes && total > usual &&
      default_partition_bytes(total, columns) != usual) {
    files.front()->context().changed_rules->note(kWideTableRule);
  }
  return divide_as_asked(to_divide, options);
}

std::vector<Partition> divide_whole_files(const std::vector<int64_t>& sizes,
                                          const ReadOptions& options) {
  return divide_as_asked({.sizes = sizes}, options);
}

}  // namespace stoker
