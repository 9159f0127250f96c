#include "stoker/pipeline/row_keys.h"

#include <algorithm>
#include <array>
#include <random>
#include <string_view>

#include <xxhash.h>

#include "stoker/pipeline/value_hasher.h"

namespace stoker {
namespace {

/// Hashes each piece alone and chains the hashes, so the pieces' bounds count as well.
class KeyChain {
 public:
  void add_number(int64_t number) { chain({static_cast<uint64_t>(number), 0}); }
  void add_bytes(std::string_view bytes) { chain(hash(bytes.data(), bytes.size())); }
  RowKey key() const { return key_; }

 private:
  void chain(RowKey piece) {
    const std::array pair = {key_, piece};
    key_ = hash(pair.data(), sizeof pair);
  }

  /// With a whole secret, because some of XXH3's collisions hold for every 64-bit seed.
  static RowKey hash(const void* bytes, size_t size) {
    static const auto secret = [] {
      std::array<uint32_t, 48> words{};
      std::random_device random;
      std::ranges::generate(words, std::ref(random));
      return words;
    }();
    const XXH128_hash_t sum = XXH3_128bits_withSecret(bytes, size, secret.data(), sizeof secret);
    return {sum.low64, sum.high64};
  }

  RowKey key_;
};

}  // namespace

std::vector<std::optional<RowKey>> row_keys(const arrow::ArrayVector& columns) {
  std::vector<std::optional<RowKey>> keys(columns.front()->length());
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    ValueHasher<KeyChain> hasher;
    const auto add = [&](const auto& column) {
      return column->IsValid(row) && hasher.add(*column, row);
    };
    if (std::ranges::all_of(columns, add)) keys[row] = hasher.chain.key();
  }
  return keys;
}

}  // namespace stoker
