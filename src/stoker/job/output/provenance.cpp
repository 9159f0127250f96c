#include "stoker/job/output/provenance.h"

#include "stoker/base/transformed.h"
#include "stoker/job/output/destination.h"

namespace stoker {

Provenance provenance_of(const JobDefinition& job) {
  return transformed(job.models, [](const ModelDefinition& each) {
    const ModelOptions& options = each.settings.options;
    return ModelProvenance{.name = options.name,
                           .model = options.model,
                           .revision = options.revision.value_or(""),
                           .task = std::string(name_of(each.model.task)),
                           .precision = std::string(name_of(each.settings.backend.precision)),
                           .stoker_version = STOKER_VERSION};
  });
}

}  // namespace stoker
