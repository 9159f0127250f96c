#pragma once

// What a part records of each row, so that a later run can replace the row, take its results, or
// try it again.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/row_stream.h"
#include "stoker/job/output/destination.h"
#include "stoker/pipeline/key_chain.h"

namespace stoker {

/// A hash of all that a model reads of a row. It is all zeros if the row has no result to take.
using InputKey = std::array<uint32_t, 3>;

/// A failure that may pass.
struct Retry {
  int64_t row = 0;
  size_t model = 0;
  std::string reason = {};       ///< As the error column has it. Empty until the row has failed.
  std::string image = {};        ///< The file that the row names; empty if a user's code raised.
  std::string image_stamp = {};  ///< From `stamp_image`, before it was read.
};

/// The size and time of a local file, or "" if it cannot be opened.
std::string stamp_image(const std::string& path, Storage& storage);

struct ModelFailure {
  int64_t row = 0;
  size_t model = 0;
  std::string reason;
  bool may_pass = false;
};

/// Of consecutive rows.
struct RowOrigins {
  std::vector<int> files = {};                   ///< By row.
  std::vector<std::vector<InputKey>> keys = {};  ///< By model, and then by row.
  std::vector<Retry> retries = {};               ///< Also for each image that could yet fail.

  int64_t rows() const { return std::ssize(files); }
  void append(RowOrigins more);

  /// Takes the keys from the rows that failed, and leaves in row order the retries that are due to
  /// failures.
  void settle(std::vector<ModelFailure> failures);
};

/// Safe to use from several threads.
class InputHasher {
 public:
  /// What `job` refers to must outlive this.
  InputHasher(JobDefinition job, const std::string& salt);

  /// Sets one model's keys in `origins`, which are of the same rows as `input`.
  void add_keys(size_t model, const RequestedColumns& input, RowOrigins& origins) const;

 private:
  /// False if there is no content to hash.
  bool add_image(const std::string& path, KeyChain& chain, Retry& retry) const;

  JobDefinition job_;
  KeyChain::Secret secret_{};
  std::shared_ptr<Storage> image_storage_ = make_storage();
};

class TracedSource : public RowSource {
 public:
  /// For the rows that `next` gave last, if they are to be written. It may give them stored
  /// results.
  virtual RowOrigins trace(InputRows& rows) = 0;
};

/// The rows that go into parts. Safe to use from several threads.
class PartInput {
 public:
  virtual ~PartInput() = default;
  virtual const std::vector<int64_t>& partition_bytes() const = 0;
  virtual std::unique_ptr<TracedSource> read(size_t partition, int64_t skip_rows) const = 0;
};

/// The job's own input, with its files numbered as it has them.
class HashedInput final : public PartInput {
 public:
  HashedInput(const JobDefinition& job, const std::string& salt)
      : input_(job.input), hasher_(job, salt) {}

  const InputHasher& hasher() const { return hasher_; }
  const std::vector<int64_t>& partition_bytes() const override { return input_.partition_bytes(); }
  std::unique_ptr<TracedSource> read(size_t partition, int64_t skip_rows) const override;

 private:
  class Source;
  const InputTable& input_;
  InputHasher hasher_;
};

}  // namespace stoker
