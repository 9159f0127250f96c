// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.

#include "stoker/model/torch/zip_directory.h"

#include <algorithm>

#include <fmt/format.h>

namespace stoker {
namespace {

constexpr uint64_t kMaxZipMembers = 100'000;

void take_zip_signature(WeightsCursor& in, std::string_view signature) {
  if (in.take(4) != signature) in.damaged("a zip record is not where it should be");
}

struct CentralDirectory {
  uint64_t entries = 0;
  uint64_t offset = 0;
};

CentralDirectory find_central_directory(const WeightsCursor& archive) {
  constexpr size_t kEndBytes = 22;
  constexpr size_t kLocatorBytes = 20;
  constexpr size_t kLongestComment = 0xFFFF;
  const size_t tail_bytes = std::min(archive.remaining(), kEndBytes + kLongestComment);
  const size_t tail = archive.remaining() - tail_bytes;
  const size_t found = archive.after(tail).take(tail_bytes).rfind("PK\5\6");
  if (found == std::string_view::npos) archive.cut_off();
  const size_t end_offset = tail + found;
  const WeightsCursor end = archive.after(end_offset).split(kEndBytes);

  if (end_offset >= kLocatorBytes) {
    if (WeightsCursor locator = archive.after(end_offset - kLocatorBytes);
        locator.peek(4) == "PK\6\7") {
      WeightsCursor end64 = archive.after(locator.after(8).number(8));
      take_zip_signature(end64, "PK\6\6");
      return {end64.after(28).number(8), end64.after(44).number(8)};
    }
  }
  return {end.after(10).number(2), end.after(16).number(4)};
}

}  // namespace

ZipDirectory::ZipDirectory(const WeightsCursor& archive) : archive_(archive) {
  const auto [count, offset] = find_central_directory(archive);
  if (count > kMaxZipMembers) {
    archive.damaged(
        fmt::format("it claims {} members, and the limit is {}", count, kMaxZipMembers));
  }
  WeightsCursor entries = archive.after(offset);
  std::string_view top_folder;
  for (uint64_t index = 0; index < count; ++index) {
    std::string_view name;
    const Member member = read_entry(entries, name);
    if (index == 0) top_folder = name.substr(0, name.find('/') + 1);
    if (!name.starts_with(top_folder)) continue;
    if (!members_.emplace(name.substr(top_folder.size()), member).second) {
      archive.damaged(fmt::format("it has two members named {:?}", name));
    }
  }
}

ZipDirectory::Member ZipDirectory::read_entry(WeightsCursor& entries, std::string_view& name) {
  const WeightsCursor entry = entries;
  take_zip_signature(entries, "PK\1\2");
  entries.skip(42);
  const auto field = [&](size_t offset, size_t bytes) { return entry.after(offset).number(bytes); };
  name = entries.take(field(28, 2));
  WeightsCursor extras = entries.split(field(30, 2));
  entries.skip(field(32, 2));

  const bool is_encrypted = (field(8, 2) & 1) != 0;
  Member member{.is_plain = !is_encrypted && field(10, 2) == 0,
                .size = field(24, 4),
                .header_offset = field(42, 4)};
  uint64_t packed_size = field(20, 4);
  while (extras.remaining() >= 4) {
    const bool is_zip64 = extras.number(2) == 1;
    WeightsCursor extra = extras.split(extras.number(2));
    for (uint64_t* value : {&member.size, &packed_size, &member.header_offset}) {
      if (is_zip64 && *value == UINT32_MAX) *value = extra.number(8);
    }
  }
  return member;
}

WeightsCursor ZipDirectory::open(std::string_view name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) {
    throw ModelError(
        "{} is a zip archive without {:?}, so it is damaged or torch.save did not write it",
        archive_.file(), name);
  }
  const Member& member = found->second;
  if (!member.is_plain) {
    throw ModelError(
        "{}: the member {:?} is compressed or encrypted, which torch.save never does; use the "
        "original file, or load it with PyTorch and save it again",
        archive_.file(), name);
  }
  WeightsCursor in = archive_.after(member.header_offset);
  take_zip_signature(in, "PK\3\4");
  in.skip(22);
  const uint64_t name_bytes = in.number(2);
  in.skip(name_bytes + in.number(2));
  return in.split(member.size);
}

}  // namespace stoker
