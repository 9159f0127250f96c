#include "stoker/table/files/signatures.h"

#include <array>
#include <utility>

#include "stoker/base/error.h"

namespace stoker {

void refuse_other_than_text(const std::string& path, std::string_view start) {
  using namespace std::string_view_literals;
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"\xff\xfe\0\0"sv, "begins with the byte order mark of UTF-32; add --encoding utf-32"},
      {"\0\0\xfe\xff"sv, "begins with the byte order mark of UTF-32; add --encoding utf-32"},
      {"\xff\xfe", "begins with the byte order mark of UTF-16; add --encoding utf-16"},
      {"\xfe\xff", "begins with the byte order mark of UTF-16; add --encoding utf-16"},
      {"PAR1\x15", "is Parquet; give it as a file, with --input-format parquet"},
      {"ARROW1\0"sv, "is Arrow; add --input-format arrow"},
      {"\xff\xff\xff\xff", "is an Arrow stream; add --input-format arrow"},
      {"PK\x03\x04", "is a zip archive or a workbook; unpack it, or add --input-format xlsx"},
      {"\xd0\xcf\x11\xe0", "is a workbook; add --input-format xlsx"},
      {"BZh91AY&SY", "is compressed with bzip2; unpack it, or use gzip or zstd"},
      {"\xfd\x37zXZ", "is compressed with xz; unpack it, or use gzip or zstd"},
      {"\x04\x22\x4d\x18", "is compressed with LZ4; unpack it, or use gzip or zstd"},
  });
  for (const auto& [signature, verdict] : kSignatures) {
    if (start.starts_with(signature)) throw InputError("{} {}", path, verdict);
  }
  refuse_git_pointer(path, start);

  constexpr size_t kTarSignatureOffset = 257;
  if (start.size() > kTarSignatureOffset && start[kTarSignatureOffset - 1] == '\0' &&
      start.substr(kTarSignatureOffset).starts_with("ustar")) {
    throw InputError("{} is a tar archive; unpack it", path);
  }
  if (start.substr(0, 8).find('\0') != std::string_view::npos) {
    throw InputError("{} is not UTF-8 text; name its --encoding or its --input-format", path);
  }
}

void refuse_git_pointer(const std::string& path, std::string_view start) {
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return;
  throw InputError("{} is a Git LFS pointer, not the data; run `git lfs pull`", path);
}

}  // namespace stoker
