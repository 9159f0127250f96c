#include "stoker/model/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "stoker/base/error.h"
#include "stoker/model/json_value.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// An encoder's header takes some tens of kilobytes.
constexpr uint64_t kMaxHeaderBytes = uint64_t{16} << 20;

int element_bits(const JsonValue& dtype) {
  static const std::map<std::string_view, int> kBits = {
      {"F32", 32}, {"F16", 16}, {"BF16", 16}, {"F64", 64}, {"C64", 64},
      {"I64", 64}, {"U64", 64}, {"I32", 32},  {"U32", 32}, {"I16", 16},
      {"U16", 16}, {"I8", 8},   {"U8", 8},    {"BOOL", 8}, {"F4", 4}};
  const std::string name = dtype.as_string();
  if (name.starts_with("F8_")) return 8;
  if (const auto known = kBits.find(name); known != kBits.end()) return known->second;
  dtype.refuse();
}

/// The JSON text that follows the eight bytes of its length.
std::string_view find_header(std::string_view content, const std::string& file) {
  refuse_lfs_pointer(content, file);
  uint64_t length = 0;
  if (content.size() <= sizeof length) {
    throw ModelError("{} is cut off: it has only {} bytes", file, content.size());
  }
  std::memcpy(&length, content.data(), sizeof length);
  content.remove_prefix(sizeof length);
  if (content.front() != '{') throw ModelError("{} is not a safetensors file", file);
  if (length > kMaxHeaderBytes) {
    throw ModelError("{} is damaged: its header claims {} bytes, and the limit is {}", file, length,
                     kMaxHeaderBytes);
  }
  if (length > content.size()) throw ModelError("{} is cut off inside its header", file);
  return content.substr(0, length);
}

/// Where a tensor lies among the bytes that follow the header.
struct Extent {
  uint64_t begin = 0;
  uint64_t end = 0;
  std::string name;
};

Extent read_extent(const std::string& name, const JsonValue& entry, const StoredTensor& tensor) {
  const JsonValue offsets = entry["data_offsets"];
  const std::vector<JsonValue> ends = offsets.elements();
  if (ends.size() != 2) offsets.fail("must be a list of two numbers");
  const int64_t begin = ends[0].as_integer();
  const int64_t end = ends[1].as_integer(begin);

  int64_t bits = element_bits(entry["dtype"]);
  for (const int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(bits, size, &bits)) entry["shape"].fail("is too large");
  }
  if (bits % 8 != 0 || bits / 8 != end - begin) {
    entry.fail(fmt::format("has {} bytes, but its type and shape take {}", end - begin, bits / 8));
  }
  return {static_cast<uint64_t>(begin), static_cast<uint64_t>(end), name};
}

void check_tiling(std::vector<Extent>& extents, uint64_t data_bytes, const std::string& file) {
  std::ranges::sort(extents, {}, [](const Extent& e) { return std::tie(e.begin, e.end); });
  uint64_t filled = 0;
  for (const Extent& extent : extents) {
    if (extent.begin != filled) {
      throw ModelError("{} is damaged: tensor {} does not begin where the one before it ends", file,
                       extent.name);
    }
    filled = extent.end;
  }
  if (filled > data_bytes) {
    throw ModelError("{} is cut off: its last {} bytes are missing; download or copy it again",
                     file, filled - data_bytes);
  }
  if (filled < data_bytes) {
    throw ModelError("{} is damaged: {} bytes follow its last tensor", file, data_bytes - filled);
  }
}

}  // namespace

size_t safetensors_header_end(std::string_view start) {
  constexpr uint64_t kEnoughToNameOtherFiles = 64;
  uint64_t length = 0;
  if (start.size() >= sizeof length) std::memcpy(&length, start.data(), sizeof length);
  return kEnoughToNameOtherFiles + (length <= kMaxHeaderBytes ? length : 0);
}

std::map<std::string, StoredTensor> parse_safetensors(std::string_view content,
                                                      const std::string& file) {
  const std::string_view header = find_header(content, file);
  const std::string_view data = content.substr(sizeof(uint64_t) + header.size());

  std::map<std::string, StoredTensor> tensors;
  std::vector<Extent> extents;
  for (const auto& [name, entry] :
       JsonValue::parse(header, file + " has a damaged header").members()) {
    if (name == "__metadata__") continue;
    StoredTensor& tensor = tensors[name];
    tensor.dtype = entry["dtype"].as_string();
    if (!entry["shape"]) entry["shape"].fail("is missing");
    for (const JsonValue& size : entry["shape"].elements()) {
      tensor.shape.push_back(size.as_integer());
    }
    extents.push_back(read_extent(name, entry, tensor));
  }
  check_tiling(extents, data.size(), file);
  for (const auto& [begin, end, name] : extents) {
    tensors[name].bytes = data.substr(begin, end - begin);
  }
  return tensors;
}

}  // namespace stoker
