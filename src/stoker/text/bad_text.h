#pragma once

#include "stoker/base/error.h"

namespace stoker {

/// One text cannot be tokenized. The encoder has appended nothing, and can go on to the next text.
class BadText : public InputError {
  using InputError::InputError;
};

}  // namespace stoker
