#include "stoker/model/foreign_heads.h"

#include <string_view>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/model/model_files.h"
#include "stoker/model/static_model.h"

namespace stoker {

void refuse_foreign_head(const std::filesystem::path& folder, TaskKind asked) {
  if (asked == TaskKind::kEmbed) return;
  constexpr std::string_view kSetFit = "a SetFit model, whose head is a pickled classifier";
  constexpr std::string_view kPipeline = "a model2vec pipeline, whose head is a classifier";
  for (const auto& [file, kind] : {std::pair{"model_head.pkl", kSetFit},
                                   {"config_setfit.json", kSetFit},
                                   {"head.safetensors", kPipeline},
                                   {"pipeline.skops", kPipeline}}) {
    // Other libraries name a file head.safetensors too.
    if (!is_present(folder / file) || (kind == kPipeline && !holds_static_model(folder))) continue;
    throw ModelError("{} has {}, so it is {} that stoker does not run; --task embed runs its body",
                     folder.string(), file, kind);
  }
}

}  // namespace stoker
