#pragma once

#include <string>

#include "stoker/backend/devices.h"

namespace stoker::cli {

/// What `stoker devices` prints, without and with `--json`.
std::string devices_text(const DeviceListing& listing);
std::string devices_json(const DeviceListing& listing);

}  // namespace stoker::cli
