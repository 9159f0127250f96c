#pragma once

#include <atomic>
#include <cstdint>

namespace stoker {

/// See `Streams::largest_piece_bytes`. Safe to use from several threads.
class LargestPiece {
 public:
  void note(int64_t bytes) {
    int64_t known = bytes_;
    while (bytes > known && !bytes_.compare_exchange_weak(known, bytes)) continue;
  }

  int64_t bytes() const { return bytes_; }

 private:
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace stoker
