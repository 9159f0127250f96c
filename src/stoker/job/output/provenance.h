#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

struct JobDefinition;

/// Stands for the precision under `--trivial`, which computes nothing.
inline constexpr std::string_view kTrivialPrecision = "trivial";

/// What computed one model's results, for people. Nothing depends on it: the fingerprint decides
/// which results belong together. A member is empty if it does not apply or is not known.
struct ModelProvenance {
  std::string name;   ///< Empty for a job's one unnamed model.
  std::string model;  ///< This and the next are as in ModelSource.
  std::string revision;
  std::string task;
  std::string precision;
  std::string stoker_version;

  auto operator<=>(const ModelProvenance&) const = default;
};

using Provenance = std::vector<ModelProvenance>;

/// One for each of the job's models, in their order.
Provenance provenance_of(const JobDefinition& job);

}  // namespace stoker
