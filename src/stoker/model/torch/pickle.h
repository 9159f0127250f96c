#pragma once

// Python's pickle format, protocols 2 to 5, read as plain data. Nothing is imported or called.

#include <cstdint>
#include <deque>
#include <functional>
#include <string_view>
#include <vector>

#include "stoker/model/torch/weights_cursor.h"

namespace stoker {

/// Values may be shared, and may contain themselves, so follow `items` only to a fixed depth.
struct PickleValue {
  enum class Kind {
    kNone,
    kInteger,     ///< `number`. A bool is 0 or 1.
    kWideNumber,  ///< A float, or an integer of over 64 bits. `text` is its bytes.
    kString,      ///< `text`, which may not be UTF-8.
    kSequence,    ///< A tuple or list of `items`.
    kDict,        ///< `items` are keys and values in turn.
    kGlobal,      ///< `text` is its name within its module.
    kCall,        ///< Of the global that `text` names. Its one item is the tuple of arguments.
    kPersistent,  ///< Something stored outside the pickle. Its one item is its id.
  };

  Kind kind = Kind::kNone;
  int64_t number = 0;
  std::string_view text = {};
  std::vector<const PickleValue*> items = {};
};

/// Whether a pickle may refer to this function or class.
using PickleAllowList = std::function<bool(std::string_view module, std::string_view name)>;

/// Reads one pickle, and gives its values; the last is the result. Texts point into the file. An
/// OrderedDict becomes a dict, and loses its attributes. Throws ModelError for any other global
/// that `allows` does not, and for a pickle that is damaged or larger than a state dict can be.
std::deque<PickleValue> read_pickle(WeightsCursor& in, const PickleAllowList& allows);

}  // namespace stoker
