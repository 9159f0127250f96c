#include "stoker/base/model_json.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include <nlohmann/json.hpp>

#include "stoker/base/error.h"

namespace stoker {

nlohmann::json read_model_json(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw ModelError("{}: {}", file.string(), std::generic_category().message(errno));
  try {
    return nlohmann::json::parse(stream);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw ModelError("{} is damaged: {}", file.string(), error.what());
  }
}

}  // namespace stoker
