#include "stoker/job/output/provenance.h"

#include "stoker/base/shortened.h"
#include "stoker/base/transformed.h"
#include "stoker/job/output/destination.h"

namespace stoker {
namespace {

constexpr size_t kLongestProvenanceText = 1024;

std::string_view recorded_precision(const ModelSettings& settings) {
  const ModelOptions& options = settings.options;
  if (options.trivial) return kTrivialPrecision;
  // An ONNX file or a function computes in types of its own, which stoker cannot see.
  const bool is_unknown = settings.backend.is_external() && options.engine != Engine::kTorch &&
                          options.precision == Precision::kAuto;
  return is_unknown ? "" : name_of(settings.backend.precision);
}

}  // namespace

Provenance provenance_of(const JobDefinition& job) {
  return transformed(job.models, [](const ModelDefinition& each) {
    const ModelSettings& settings = each.settings;
    const TaskKind task = each.model.task;
    return ModelProvenance{.name = settings.options.name,
                           .model = shortened(settings.source.model, kLongestProvenanceText),
                           .revision = shortened(settings.source.revision, kLongestProvenanceText),
                           .task = std::string(task == TaskKind::kAuto ? "" : name_of(task)),
                           .precision = std::string(recorded_precision(settings)),
                           .stoker_version = STOKER_VERSION};
  });
}

}  // namespace stoker
