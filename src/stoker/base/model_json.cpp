#include "stoker/base/model_json.h"

#include <fstream>

#include <nlohmann/json.hpp>

#include "stoker/base/descriptor.h"
#include "stoker/base/error.h"

namespace stoker {

nlohmann::json read_model_json(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw ModelError("{}: {}", file.string(), system_reason());
  try {
    return nlohmann::json::parse(stream);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw ModelError("{} is damaged: {}", file.string(), error.what());
  }
}

}  // namespace stoker
