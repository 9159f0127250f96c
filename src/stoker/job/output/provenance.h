#pragma once

#include <string>
#include <vector>

namespace stoker {

struct JobDefinition;

/// What computed one model's results, for people. Nothing depends on it: the fingerprint decides
/// which results belong together.
struct ModelProvenance {
  std::string name;  ///< Empty for a job's one unnamed model.
  std::string model;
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
