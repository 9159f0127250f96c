#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <xxhash.h>

#include "stoker/pipeline/row_keys.h"

namespace stoker {

/// Hashes each piece alone and chains the hashes, so the pieces' bounds count as well. Parts store
/// such keys, so they must stay as docs/part-format.md gives them.
class KeyChain {
 public:
  /// A whole secret, because some of XXH3's collisions hold for every 64-bit seed.
  using Secret = std::array<uint32_t, 48>;

  /// `secret` must outlive this.
  explicit KeyChain(const Secret& secret) : secret_(&secret) {}

  void add_number(int64_t number) { chain({static_cast<uint64_t>(number), 0}); }
  void add_bytes(std::string_view bytes) { chain(hash(bytes.data(), bytes.size())); }
  RowKey key() const { return key_; }

 private:
  void chain(RowKey piece) {
    const std::array pair = {key_, piece};
    key_ = hash(pair.data(), sizeof pair);
  }

  RowKey hash(const void* bytes, size_t size) const {
    const XXH128_hash_t sum = XXH3_128bits_withSecret(bytes, size, secret_->data(), sizeof(Secret));
    return {sum.low64, sum.high64};
  }

  const Secret* secret_;
  RowKey key_;
};

}  // namespace stoker
