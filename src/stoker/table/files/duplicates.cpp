#include "stoker/table/files/duplicates.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <unordered_map>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/crc32.h>
#include <arrow/util/ubsan.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/formats.h"
#include "stoker/table/text/byte_source.h"

namespace stoker {
namespace {

constexpr int64_t kComparedBlockBytes = 256 << 10;

/// A file's bytes, decompressed, in blocks of one size.
class UnpackedBlocks {
 public:
  UnpackedBlocks(const ReadContext& context, const InputFile& file,
                 std::optional<arrow::Compression::type> codec = {})
      : file_(make_arrow_file(context, file)),  // Any format will do for opening it.
        source_(open_bytes(*file_, codec)) {}

  /// Empty at the end, and valid until the next call.
  std::string_view next() {
    return {block_.data(), read_fully(*source_, block_, file_->context())};
  }

 private:
  std::unique_ptr<TableFile> file_;
  std::unique_ptr<ByteSource> source_;
  std::string block_ = std::string(kComparedBlockBytes, '\0');
};

/// A zip archive ends with a record of each member, which has the CRC-32 of its bytes.
bool zip_holds(const ReadContext& context, const InputFile& zip, UnpackedBlocks& bytes) {
  constexpr std::string_view kRecordSignature = "PK\x01\x02";
  constexpr size_t kChecksumOffset = 16;
  uint32_t checksum = 0;
  for (std::string_view block = bytes.next(); !block.empty(); block = bytes.next()) {
    checksum = arrow::internal::crc32(checksum, block.data(), block.size());
  }
  const int64_t count = std::min(zip.size, kComparedBlockBytes);
  const auto buffer = unwrap<InputError>(
      context.storage->open(zip.path)->ReadAt(zip.size - count, count, false), zip.path);
  const std::string_view tail(*buffer);
  for (size_t at = tail.find(kRecordSignature);
       at != std::string_view::npos && at + kChecksumOffset + sizeof(checksum) <= tail.size();
       at = tail.find(kRecordSignature, at + 1)) {
    if (arrow::util::SafeLoadAs<uint32_t>(buffer->data() + at + kChecksumOffset) == checksum) {
      return true;
    }
  }
  return false;
}

bool holds_the_same(const ReadContext& context, const InputFile& kept, const InputFile& copy) {
  UnpackedBlocks kept_bytes(context, kept);
  const std::string suffix = compression_suffix_of(copy.path);
  if (suffix == ".zip") return zip_holds(context, copy, kept_bytes);

  std::optional<arrow::Compression::type> codec;
  if (suffix == ".bz2") codec = arrow::Compression::BZ2;
  if (suffix == ".lz4") codec = arrow::Compression::LZ4_FRAME;
  if (!codec && has_unsupported_compression(copy.path)) {
    throw InputError(
        "stoker cannot unpack {} to see whether it is a copy of {}; if it is, leave it out with a "
        "pattern, and if not, unpack it under another name",
        copy.path, kept.path);
  }
  UnpackedBlocks copy_bytes(context, copy, codec);
  while (true) {
    const std::string_view block = kept_bytes.next();
    if (block != copy_bytes.next()) return false;
    if (block.empty()) return true;
  }
}

/// How many bytes two paths have in common at their ends.
std::ptrdiff_t common_ending(const std::string& first, const std::string& second) {
  return std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first -
         first.rbegin();
}

}  // namespace

std::vector<bool> find_linked_duplicates(const std::vector<FoundFile>& files) {
  std::vector<bool> is_duplicate(files.size());
  if (files.size() < 2) return is_duplicate;

  // A file's place is its name in its real folder. Of the paths to one place, the one that is most
  // like it is kept, so that `day=02` wins over a link named `current`.
  std::unordered_map<std::string, size_t> file_at;
  std::string folder;
  std::string real_folder;
  std::error_code error;
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string& path = files[index].file.path;
    if (is_url(path)) continue;
    if (folder_of(path) != folder) {
      folder = folder_of(path);
      real_folder = std::filesystem::canonical(folder, error);
      if (error) real_folder = full_path(folder);
    }
    const auto [found, is_new] =
        file_at.try_emplace(join_path(real_folder, file_name_of(path)), index);
    if (is_new) continue;
    auto& [place, kept] = *found;
    const bool is_closer = common_ending(full_path(path), place) >
                           common_ending(full_path(files[kept].file.path), place);
    is_duplicate[is_closer ? std::exchange(kept, index) : index] = true;
  }
  for (const auto& [place, index] : file_at) {
    if (std::filesystem::is_symlink(place, error) &&
        file_at.contains(std::filesystem::canonical(place, error))) {
      is_duplicate[index] = true;
    }
  }
  return is_duplicate;
}

std::vector<bool> find_compressed_duplicates(const ReadContext& context,
                                             const std::vector<FoundFile>& files) {
  // Each set is listed under the name of its uncompressed file, which comes first if it is there.
  std::map<std::string, std::vector<size_t>> sets;
  for (const bool takes_compressed : {true, false}) {
    for (size_t index = 0; index < files.size() && (takes_compressed || !sets.empty()); ++index) {
      const std::string& path = files[index].file.path;
      const std::string_view unpacked = without_compression_suffix(path);
      if ((unpacked != path) != takes_compressed) continue;
      std::string name = full_path(std::string(unpacked));
      // Archivers unpack a.csv.gz to a.csv/a.csv as well as to a.csv.
      const std::string folder = folder_of(name);
      if (file_name_of(folder) == file_name_of(name)) name = folder;
      if (!takes_compressed && !sets.contains(name)) continue;
      std::vector<size_t>& set = sets[name];
      set.insert(takes_compressed ? set.end() : set.begin(), index);
    }
  }

  std::vector<bool> is_duplicate(files.size());
  for (const auto& [name, set] : sets) {
    const auto kept = std::ranges::find_if(
        set, [&](size_t index) { return !has_unsupported_compression(files[index].file.path); });
    if (kept == set.end()) continue;
    for (const size_t index : set) {
      if (index == *kept) continue;
      if (!holds_the_same(context, files[*kept].file, files[index].file)) {
        throw InputError(
            "{} and {} differ, so either may be out of date; choose one with a pattern, or rename "
            "one to read both",
            files[*kept].file.path, files[index].file.path);
      }
      is_duplicate[index] = true;
    }
  }
  return is_duplicate;
}

}  // namespace stoker
