#pragma once

#include <filesystem>
#include <memory>

#include "stoker/model/model.h"

namespace stoker {

/// Whether the folder's config.json names an architecture that takes images.
bool holds_image_model(const std::filesystem::path& folder);

/// `load_model` for such a folder. An embedding is the last state of the class token.
std::shared_ptr<const Model> load_image_model(const std::filesystem::path& folder,
                                              const ModelOptions& options);

}  // namespace stoker
