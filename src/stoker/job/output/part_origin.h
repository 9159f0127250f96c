#pragma once

// What ties a part to the input rows that it was made from. The fingerprint only samples a large
// input, so that a job starts at once; this is what notices every other edit.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "stoker/base/notify.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/digest.h"
#include "stoker/job/output/part_record.h"
#include "stoker/pipeline/value_hasher.h"

namespace stoker {

/// The version of the input that one run reads. Safe to use from several threads.
class InputVersion {
 public:
  /// What `job` refers to must outlive this.
  explicit InputVersion(const JobDefinition& job);

  /// Gathers the origin of one part from its rows, in any division into batches.
  class Recorder {
   public:
    /// Without `reads_images`, it leaves out the one hash that needs their content.
    explicit Recorder(const InputVersion& version, bool reads_images = true)
        : version_(version), reads_images_(reads_images) {}

    void add(const InputRows& rows);
    PartOrigin origin() const;

   private:
    /// Each piece is hashed with the hash so far as its seed.
    struct SeededChain {
      uint64_t hash = 0;
      void add_bytes(std::string_view bytes) {
        hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
      }
      void add_number(int64_t number) {
        hash = XXH3_64bits_withSeed(&number, sizeof number, ~hash);
      }
    };
    void add_image(const std::string& path);

    const InputVersion& version_;
    const bool reads_images_;
    ValueHasher<SeededChain> rows_;
    Digest image_stamps_;
    Digest images_;
  };

  /// Whether the input's files have the sizes and times that they had for this part, so that it
  /// came from this version. False for a copy.
  bool has_stamp_of(const PartOrigin& origin) const { return origin.input_stamp == stamp_; }

  /// One of the `parts` whose rows are no longer those of the input, if there is one. It reads only
  /// the rows and images that their stamps cannot vouch for.
  std::optional<PartStart> find_stale(const std::map<PartStart, PartExtent>& parts,
                                      const Notify& notify) const;

  /// Of the input's files, for a message.
  const std::string& last_changed_file() const { return last_changed_file_; }

 private:
  using Parts = std::map<PartStart, const PartExtent*>;
  Parts compare(const Parts& parts, bool reads_images, std::optional<PartStart>& stale) const;

  JobDefinition job_;
  std::shared_ptr<Storage> image_storage_ = make_storage();
  std::string stamp_;
  std::string last_changed_file_;
};

}  // namespace stoker
