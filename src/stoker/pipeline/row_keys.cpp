#include "stoker/pipeline/row_keys.h"

#include <algorithm>
#include <random>

#include "stoker/pipeline/key_chain.h"
#include "stoker/pipeline/value_hasher.h"

namespace stoker {

std::vector<std::optional<RowKey>> row_keys(const arrow::ArrayVector& columns) {
  static const KeyChain::Secret secret = [] {
    KeyChain::Secret words{};
    std::random_device random;
    std::ranges::generate(words, std::ref(random));
    return words;
  }();
  std::vector<std::optional<RowKey>> keys(columns.front()->length());
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    ValueHasher<KeyChain> hasher{KeyChain(secret)};
    const auto add = [&](const auto& column) {
      return column->IsValid(row) && hasher.add(*column, row);
    };
    if (std::ranges::all_of(columns, add)) keys[row] = hasher.chain.key();
  }
  return keys;
}

}  // namespace stoker
