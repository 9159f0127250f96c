#pragma once

#include <filesystem>

#include "stoker/image/image.h"
#include "stoker/model/model_files.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// What a model's image processor does to an image.
struct ImageProcessorConfig {
  ImageGeometry geometry;
  ImageFormat format;
};

/// Reads the folder's preprocessor_config.json, or the same settings in processor_config.json.
/// Throws ModelError, naming the class or the step, for a processor that does anything else than
/// resize to one size, crop, rescale and normalise.
ImageProcessorConfig read_image_processor(ModelFiles& files, const std::filesystem::path& folder);

}  // namespace stoker
