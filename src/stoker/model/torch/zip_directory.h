#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "stoker/model/torch/weights_cursor.h"

namespace stoker {

/// The members of a zip or zip64 archive, which are read where they lie. As torch.load does, it
/// names them without the top folder, and leaves their checksums unchecked. Throws ModelError.
class ZipDirectory {
 public:
  explicit ZipDirectory(const WeightsCursor& archive);

  bool has(std::string_view name) const { return members_.contains(name); }

  /// Refuses a member that is missing, compressed or encrypted.
  WeightsCursor open(std::string_view name) const;

 private:
  struct Member {
    bool is_plain = false;
    uint64_t size = 0;
    uint64_t header_offset = 0;
  };

  static Member read_entry(WeightsCursor& entries, std::string_view& name);

  WeightsCursor archive_;
  std::map<std::string_view, Member> members_;
};

}  // namespace stoker
