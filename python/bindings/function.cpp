// A user's own model: python/stoker/_external/loaded.py describes what Python hands over.

#include <algorithm>
#include <memory>
#include <optional>

#include "bindings.h"
#include "function_batch.h"
#include "interpreter.h"
#include "stoker/base/forks.h"
#include "stoker/options/spellings.h"
#include "stoker/predictor/external_model.h"

namespace stoker::python {
namespace {

/// A reference that any thread may copy and drop. It outlives an interpreter that is exiting.
using Held = std::shared_ptr<PyObject>;

Held hold(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!Py_IsInitialized()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

/// Carries the user's own exception to the Python call that the C++ core fails.
class PythonFailure final : public FunctionFailure {
 public:
  /// `description` is what `describe` in failures.py gives.
  explicit PythonFailure(const nb::object& description)
      : FunctionFailure(from_python(description[0]), from_python(description[1]),
                        nb::cast<bool>(description[2])),
        exception_(hold(nb::object(description[3]))) {}

  void raise() const {
    const nb::handle exception(exception_.get());
    if (!model().empty() && nb::hasattr(exception, "add_note")) {  // Since Python 3.11.
      const nb::object note = to_python(fmt::format("stoker: raised by the model {}", model()));
      const nb::object notes = nb::getattr(exception, "__notes__", nb::list());
      if (!nb::cast<bool>(notes.attr("__contains__")(note))) exception.attr("add_note")(note);
    }
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }

 private:
  Held exception_;
};

template <class E>
void throw_if_instance(nb::handle exception, const char* class_name) {
  if (nb::isinstance(exception, nb::module_::import_("stoker.errors").attr(class_name))) {
    throw E("{}", from_python(nb::str(exception)));
  }
}

/// Gives `function()`, called with the GIL. The adapters' errors become the C++ core's own, and any
/// other exception is the user's.
template <class Function>
auto in_python(const Function& function) {
  const ForkScope may_fork(ForkScope::Kind::kSafe);
  const nb::gil_scoped_acquire gil;
  try {
    return function();
  } catch (const nb::python_error& error) {
    throw_if_instance<UsageError>(error.value(), "UsageError");
    throw_if_instance<ModelError>(error.value(), "ModelError");
    throw_if_instance<DeviceError>(error.value(), "DeviceError");
    const nb::object describe = nb::module_::import_("stoker._external.failures").attr("describe");
    throw PythonFailure(describe(error.value()));
  }
}

/// A transformers model's own tokenizer, which may be of a kind that text/ does not have.
class PythonTokenizer final : public Tokenizer {
 public:
  explicit PythonTokenizer(nb::handle tokenizer)
      : tokenizer_(hold(tokenizer)),
        size_(nb::cast<int32_t>(tokenizer.attr("size"))),
        leading_(nb::cast<int>(tokenizer.attr("leading"))),
        trailing_(nb::cast<int>(tokenizer.attr("trailing"))),
        truncates_left_(nb::cast<bool>(tokenizer.attr("truncates_left"))) {
    for (const nb::handle part : tokenizer.attr("pair_layout")) {
      pair_.push_back({static_cast<PairPart::Kind>(nb::cast<int>(part[0])),
                       nb::cast<int32_t>(part[1]), nb::cast<int32_t>(part[2])});
    }
  }

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return std::make_unique<Encoder>(tokenizer_.get());
  }
  int32_t vocabulary_size() const override { return size_; }
  int leading_special_tokens() const override { return leading_; }
  int trailing_special_tokens() const override { return trailing_; }
  const PairLayout& pair_layout() const override { return pair_; }
  bool truncates_left() const override { return truncates_left_; }
  const std::vector<std::filesystem::path>& files() const override { return files_; }

 private:
  struct Encoder final : TextEncoder {
    explicit Encoder(nb::handle tokenizer) : tokenizer(tokenizer) {}

    bool encode(std::string_view text, int max_tokens, std::vector<int32_t>& ids,
                std::vector<TextSpan>* spans) override {
      return in_python([&] {
        const nb::str string(text.data(), text.size());
        if (spans) {
          for (const nb::handle span : nb::list(tokenizer.attr("spans")(string, max_tokens))) {
            spans->push_back(
                {nb::cast<int32_t>(span[0]), nb::cast<int32_t>(span[1]), nb::cast<bool>(span[2])});
          }
        }
        const nb::object encoded = tokenizer.attr("encode")(string, max_tokens);
        for (const nb::handle id : encoded[0]) ids.push_back(nb::cast<int32_t>(id));
        return nb::cast<bool>(encoded[1]);
      });
    }

    nb::handle tokenizer;
  };

  Held tokenizer_;
  int32_t size_;
  int leading_;
  int trailing_;
  bool truncates_left_;
  PairLayout pair_;
  std::vector<std::filesystem::path> files_;  ///< None: they are among the model's.
};

Function function_of(nb::handle loaded) {
  const nb::object adapter = loaded.attr("adapter");
  Function function;
  function.framework = from_python(adapter.attr("framework"));
  function.devices = nb::cast<Strings>(loaded.attr("devices"));
  const std::string precision = from_python(adapter.attr("precision"));
  if (precision == "fp16") function.precision = Precision::kFp16;
  if (precision == "bf16") function.precision = Precision::kBf16;
  function.most_lanes = nb::cast<int>(adapter.attr("most_lanes"));
  function.most_rows = nb::cast<std::optional<int>>(adapter.attr("most_rows"));
  const Held held = hold(loaded);
  function.open_lane = [held](int lane, int device, int threads) {
    in_python([&] { nb::handle(held.get()).attr("open_lane")(lane, device, threads); });
  };
  function.call = [held](int lane, const auto& inputs, int unpooled_tokens) {
    return in_python([&] {
      return take_columns(
          nb::handle(held.get()).attr("call")(lane, give_batch(inputs), unpooled_tokens));
    });
  };
  return function;
}

TaskKind task_of(nb::handle config) {
  const std::string name = from_python(config.attr("task"));
  return static_cast<TaskKind>(std::find(kTaskNames.begin(), kTaskNames.end(), name) -
                               kTaskNames.begin());
}

void read_text_use(nb::handle text, LoadedFunction& loaded) {
  Model& model = loaded.model;
  const nb::object tokenizer = text.attr("tokenizer");
  if (nb::hasattr(tokenizer, "encode")) {
    model.tokenizer = std::make_shared<PythonTokenizer>(tokenizer);
    model.max_tokens = nb::cast<int>(tokenizer.attr("max_tokens"));
    model.max_tokens_source = "the model's files";
    loaded.padding_id = nb::cast<int32_t>(tokenizer.attr("padding_id"));
  } else {
    loaded.tokenizer_folder = from_python(tokenizer);
  }
  model.task = task_of(text);
  model.embedding.normalizes = nb::cast<bool>(text.attr("normalizes"));
  for (const auto [name, prompt] : nb::dict(text.attr("prompts"))) {
    model.embedding.prompts[from_python(name)] = from_python(prompt);
  }
  model.embedding.default_prompt = from_python(text.attr("default_prompt"));
  model.embedding.pools_prompt = nb::cast<bool>(text.attr("pools_prompt"));
  loaded.takes_prompt = nb::cast<bool>(text.attr("takes_prompt"));
}

LoadedFunction read_loaded(nb::handle from) {
  LoadedFunction loaded;
  loaded.function = function_of(from);
  loaded.model.task = TaskKind::kAuto;
  if (!from.attr("prepare_rows").is_none()) {
    loaded.prepare = [held = hold(from)](const auto& rows) {
      return in_python(
          [&] { return take_columns(nb::handle(held.get()).attr("prepare")(give_batch(rows))); });
    };
  }
  if (const nb::object folder = from.attr("folder"); !folder.is_none()) {
    loaded.folder = from_python(folder);
  }
  for (const std::string& file : nb::cast<Strings>(from.attr("files")))
    loaded.model.files.emplace_back(file);
  for (const std::string& rule : nb::cast<Strings>(from.attr("changed_rules")))
    loaded.model.changed_rules.insert(rule);
  if (const nb::object text = from.attr("text"); !text.is_none()) read_text_use(text, loaded);
  if (const nb::object images = from.attr("images"); !images.is_none()) {
    loaded.image_processor_folder = from_python(images.attr("processor"));
    if (const TaskKind task = task_of(images); task != TaskKind::kAuto) loaded.model.task = task;
  }
  loaded.input_names = nb::cast<Strings>(from.attr("adapter").attr("input_names"));
  loaded.takes_text = nb::cast<bool>(from.attr("adapter").attr("takes_text"));
  return loaded;
}

void translate_failure(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const PythonFailure& error) {
    error.raise();
  }
}

}  // namespace

LoadFunction function_hook(nb::handle load_function, const WithGil& with_gil) {
  return [=](const ModelOptions& model, const RuntimeOptions& runtime,
             const std::vector<std::string>& result_names) {
    JobOptions options(model);
    static_cast<RuntimeOptions&>(options) = runtime;
    LoadedFunction loaded;
    with_gil([&] {
      in_python([&] {
        loaded =
            read_loaded(load_function(JobOptions(options), result_names, thread_count(options)));
      });
    });
    return loaded;
  };
}

void translate_function_failures() { nb::register_exception_translator(translate_failure); }

}  // namespace stoker::python
