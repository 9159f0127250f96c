// The two formats are those of `_save` and `_legacy_save` in torch/serialization.py.

#include "stoker/model/torch/state_dict.h"

#include <algorithm>
#include <array>
#include <deque>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "stoker/base/error.h"
#include "stoker/model/torch/pickle.h"
#include "stoker/model/torch/zip_directory.h"

namespace stoker {
namespace {

using PickleKind = PickleValue::Kind;

constexpr size_t kMaxSavedTensors = 25'000;
constexpr size_t kMaxSavedAxes = 8;

struct TorchStorageType {
  std::string_view name;
  std::string_view dtype;
  int bytes;
};

constexpr auto kTorchStorageTypes = std::to_array<TorchStorageType>({
    {"FloatStorage", "F32", 4},
    {"HalfStorage", "F16", 2},
    {"BFloat16Storage", "BF16", 2},
    {"DoubleStorage", "F64", 8},
    {"ComplexFloatStorage", "C64", 8},
    {"LongStorage", "I64", 8},
    {"IntStorage", "I32", 4},
    {"ShortStorage", "I16", 2},
    {"CharStorage", "I8", 1},
    {"ByteStorage", "U8", 1},
    {"BoolStorage", "BOOL", 1},
});

const TorchStorageType* find_storage_type(std::string_view name) {
  const auto* found = std::ranges::find(kTorchStorageTypes, name, &TorchStorageType::name);
  return found == kTorchStorageTypes.end() ? nullptr : found;
}

bool rebuilds_tensor(std::string_view function) {
  return function == "_rebuild_tensor_v2" || function == "_rebuild_tensor";
}

bool rebuilds_parameter(std::string_view function) {
  return function == "_rebuild_parameter" || function == "_rebuild_parameter_with_state";
}

std::deque<PickleValue> read_torch_pickle(WeightsCursor& in) {
  return read_pickle(in, [](std::string_view module, std::string_view name) {
    if (module == "torch") return find_storage_type(name) != nullptr;
    return module == "torch._utils" && (rebuilds_tensor(name) || rebuilds_parameter(name));
  });
}

/// A tensor as the pickle describes it: a view of a storage, which lies elsewhere in the file.
struct StorageView {
  std::string_view name;
  std::string_view storage;  ///< Its key.
  const TorchStorageType* type = nullptr;
  int64_t offset = 0;  ///< In elements, as are the strides.
  std::vector<int64_t> shape = {};
  std::vector<int64_t> strides = {};
};

StorageView read_storage_view(std::string_view name, const PickleValue* value,
                              const WeightsCursor& in) {
  const auto require = [&](bool condition) {
    if (!condition) in.damaged(fmt::format("tensor {:?} is not as torch.save describes one", name));
  };
  const auto items = [&](const PickleValue* sequence, size_t least, size_t most) {
    require(sequence->kind == PickleKind::kSequence && sequence->items.size() >= least &&
            sequence->items.size() <= most);
    return std::span(sequence->items);
  };
  const auto count = [&](const PickleValue* number) {
    require(number->kind == PickleKind::kInteger && number->number >= 0);
    return number->number;
  };

  if (value->kind == PickleKind::kCall && rebuilds_parameter(value->text)) {
    value = items(value->items[0], 3, 4)[0];
  }
  if (value->kind != PickleKind::kCall || !rebuilds_tensor(value->text)) {
    throw ModelError(
        "{}: {:?} is not a tensor; if the file is a trainer's checkpoint, save only the model's "
        "state_dict()",
        in.file(), name);
  }
  // storage, offset, shape, strides[, requires_grad, hooks[, whether to negate or conjugate]]
  const auto arguments = items(value->items[0], 4, 7);
  if (arguments.size() == 7 && !arguments[6]->items.empty()) {
    throw ModelError("{}: tensor {:?} is a negated or conjugated view, which is not supported",
                     in.file(), name);
  }
  require(arguments[0]->kind == PickleKind::kPersistent);
  // "storage", type, key, device, elements[, None]
  const auto id = items(arguments[0]->items[0], 5, 6);
  require(id[0]->text == "storage" && id[1]->kind == PickleKind::kGlobal &&
          id[2]->kind == PickleKind::kString &&
          (id.size() == 5 || id[5]->kind == PickleKind::kNone));

  StorageView view{name, id[2]->text, find_storage_type(id[1]->text), count(arguments[1])};
  require(view.type != nullptr);
  for (const PickleValue* size : items(arguments[2], 0, kMaxSavedAxes)) {
    view.shape.push_back(count(size));
  }
  for (const PickleValue* stride : items(arguments[3], view.shape.size(), view.shape.size())) {
    view.strides.push_back(count(stride));
  }
  return view;
}

std::vector<StorageView> read_storage_views(WeightsCursor& in) {
  const std::deque<PickleValue> values = read_torch_pickle(in);
  const PickleValue& dict = values.back();
  if (dict.kind != PickleKind::kDict) throw ModelError("{} does not hold a state dict", in.file());
  if (dict.items.size() / 2 > kMaxSavedTensors) {
    throw ModelError("{} has more tensors than the limit of {}", in.file(), kMaxSavedTensors);
  }
  std::vector<StorageView> views;
  for (size_t at = 0; at < dict.items.size(); at += 2) {
    if (dict.items[at]->kind != PickleKind::kString) in.damaged("a tensor's name is not text");
    views.push_back(read_storage_view(dict.items[at]->text, dict.items[at + 1], in));
  }
  return views;
}

/// `storage` is at the start of the view's storage, and ends with it.
StoredTensor locate_view(const StorageView& view, WeightsCursor storage) {
  StoredTensor tensor{std::string(view.type->dtype), view.shape, {}, {}};
  if (std::ranges::count(view.shape, 0) > 0) {
    tensor.bytes = storage.skip(0);
    return tensor;
  }
  const int64_t room = static_cast<int64_t>(storage.remaining()) / view.type->bytes - view.offset;
  int64_t last = 0;  // The furthest element of the axes so far.
  bool fits = room > 0;
  for (size_t axis = view.shape.size(); fits && axis-- > 0;) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps == 0) continue;
    if (view.strides[axis] != last + 1) tensor.strides = view.strides;
    fits = view.strides[axis] <= (room - 1 - last) / steps;
    if (fits) last += steps * view.strides[axis];
  }
  if (!fits) storage.damaged(fmt::format("tensor {:?} reaches past its storage", view.name));
  tensor.bytes = storage.after(view.offset * view.type->bytes).skip((last + 1) * view.type->bytes);
  return tensor;
}

std::map<std::string, StoredTensor> locate_views(const std::vector<StorageView>& views,
                                                 const auto& open_storage) {
  std::map<std::string, StoredTensor> tensors;
  for (const StorageView& view : views) {
    const WeightsCursor storage = open_storage(view.storage);
    if (!tensors.emplace(view.name, locate_view(view, storage)).second) {
      storage.damaged(fmt::format("tensor {:?} is stored twice", view.name));
    }
  }
  return tensors;
}

[[noreturn]] void refuse_big_endian(const WeightsCursor& in) {
  throw ModelError(
      "{} was saved on a big-endian machine; load it with PyTorch on this one, and save it again",
      in.file());
}

std::map<std::string, StoredTensor> parse_zipped_state_dict(const WeightsCursor& in) {
  const ZipDirectory zip(in);
  if (zip.has("constants.pkl")) {
    throw ModelError(
        "{} is a TorchScript archive, not a state dict; save the model's state_dict() instead, or "
        "run it with stoker.wrap",
        in.file());
  }
  WeightsCursor pickle = zip.open("data.pkl");
  if (zip.has("byteorder") && zip.open("byteorder").peek(8) != "little") refuse_big_endian(in);
  return locate_views(read_storage_views(pickle),
                      [&](std::string_view key) { return zip.open(fmt::format("data/{}", key)); });
}

/// Passes the older format's first three pickles: its magic number, its version, and a description
/// of the machine.
void pass_legacy_preamble(WeightsCursor& in) {
  constexpr std::string_view kMagicNumber = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  constexpr int kVersion = 1001;
  if (in.peek(1) != "\x80" || read_torch_pickle(in).back().text != kMagicNumber ||
      read_torch_pickle(in).back().number != kVersion) {
    throw ModelError("{} is not a file that torch.save wrote with pickle protocol 2 or later",
                     in.file());
  }
  const std::deque<PickleValue> values = read_torch_pickle(in);
  const auto& machine = values.back().items;
  for (size_t at = 0; at + 1 < machine.size(); at += 2) {
    if (machine[at]->text == "little_endian" && machine[at + 1]->number == 0) refuse_big_endian(in);
  }
}

/// The state dict is followed by a list of the storages' keys, and then by each storage: a count of
/// its elements, and those.
std::map<std::string, StoredTensor> parse_legacy_state_dict(WeightsCursor& in) {
  pass_legacy_preamble(in);
  const std::vector<StorageView> views = read_storage_views(in);
  std::map<std::string_view, int> element_bytes;
  for (const StorageView& view : views) element_bytes.emplace(view.storage, view.type->bytes);

  std::map<std::string_view, WeightsCursor> storages;
  const std::deque<PickleValue> keys = read_torch_pickle(in);
  for (const PickleValue* key : keys.back().items) {
    const auto bytes = element_bytes.extract(key->text);
    if (!bytes) in.damaged("it lists a storage that no tensor uses");
    const uint64_t elements = in.number(8);
    if (elements > in.remaining()) in.cut_off();
    storages.emplace(key->text, in.split(elements * bytes.mapped()));
  }
  if (!element_bytes.empty()) in.damaged("a tensor's storage is missing");
  return locate_views(views, [&](std::string_view key) { return storages.at(key); });
}

}  // namespace

std::map<std::string, StoredTensor> parse_state_dict(WeightsCursor in) {
  constexpr std::string_view kZipSignature = "PK\3\4";
  const std::string_view start = in.peek(64);
  refuse_lfs_pointer(start, in.file());
  if (start.size() < kZipSignature.size()) in.cut_off();
  return start.starts_with(kZipSignature) ? parse_zipped_state_dict(in)
                                          : parse_legacy_state_dict(in);
}

}  // namespace stoker
