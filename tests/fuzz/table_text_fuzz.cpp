#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "stoker/base/error.h"
#include "support/memory_input.h"

/// The first byte picks a text format and its flags, and the rest is a file. It is either refused,
/// or gives the same rows however it is divided.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  constexpr std::array kNames = {"a.csv", "a.tsv", "a.jsonl", "a.txt"};
  stoker::test::MemoryInput input(kNames[data[0] % kNames.size()],
                                  std::string(data + 1, data + size));
  if (data[0] % kNames.size() < 2) {
    input.options.no_header = (data[0] & 4) != 0;
    input.options.quoting = static_cast<stoker::Quoting>(data[0] >> 6);
  }
  input.options.requests[0].column = input.options.no_header ? "_c0" : "text";
  if (data[0] % kNames.size() == 2) {
    if (data[0] & 0x80) input.options.rows_at = "result.items";
    if (data[0] & 0x40) input.options.keep = {{"id"}};
  }
  std::vector<std::string> whole;
  try {
    whole = input.rows();
  } catch (const stoker::Error&) {
    return 0;
  }
  input.options.partitions = 5;
  if (input.rows() != whole) std::abort();
  return 0;
}
