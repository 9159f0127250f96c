#pragma once

#include <exception>
#include <filesystem>
#include <new>

#include <simdjson.h>

#include "stoker/base/error.h"

namespace stoker::text {

/// Runs `interpret`, which makes sense of what `file` holds, and has its errors name the file.
/// JSON libraries throw when a field is missing or of the wrong type: that is damage.
template <class Interpret>
auto naming_file(const std::filesystem::path& file, Interpret interpret) {
  try {
    return interpret();
  } catch (const ModelError& error) {
    throw ModelError("{}: {}", file.string(), error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    const auto* parsing = dynamic_cast<const simdjson::simdjson_error*>(&error);
    if (parsing != nullptr && parsing->error() == simdjson::MEMALLOC) throw std::bad_alloc();
    throw ModelError("{} is damaged: {}", file.string(), error.what());
  }
}

}  // namespace stoker::text
