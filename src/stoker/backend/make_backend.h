#pragma once

#include <memory>

#include "stoker/backend/backend.h"
#include "stoker/base/notify.h"
#include "stoker/model/model.h"

namespace stoker {

/// Loads the model's weights on the device that the settings ask for. Throws DeviceError if that
/// device is not usable, and UsageError if it lacks the precision or instruction set.
std::shared_ptr<const Backend> make_backend(const Model& model, const BackendOptions& options,
                                            const Notify& notify);

}  // namespace stoker
