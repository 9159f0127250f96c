// What sentence-transformers saved beside a model, for downloads and for the other engines.

#include "stoker/model/sentence_modules.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <vector>

#include <nanobind/stl/filesystem.h>

#include "bindings.h"
#include "interpreter.h"
#include "stoker/base/error.h"

namespace stoker::python {
namespace {

nb::list python_modules(const std::vector<SentenceModule>& modules) {
  nb::list list;
  for (const SentenceModule& module : modules)
    list.append(nb::make_tuple(module.name, module.folder));
  return list;
}

/// Of the keywords that the tokenizer is called with.
JsonValue processing_option(const SentenceModules& modules, const char* key) {
  const JsonValue saved = modules.encoder_options()["processing_kwargs"];
  return saved["common"][key] ? saved["common"][key] : saved["text"][key];
}

/// 0 if it is absent. transformers saves "no limit" as 1e30.
int64_t limit_of(const JsonValue& limit) {
  return limit ? static_cast<int64_t>(std::clamp(limit.as_number(), 0.0, 1e18)) : 0;
}

void check_embedder(const SentenceModules& modules, bool has_max_length, bool needs_pooling) {
  try {
    modules.check_embedder();
    if (needs_pooling) modules.check_not_lost();
    if (has_max_length) return;
    const int64_t limit = limit_of(modules.encoder_options()["max_seq_length"]);
    modules.check_length_limit(static_cast<int>(std::min<int64_t>(limit, INT32_MAX)));
  } catch (const ModelError& error) {
    // Its flags are kept, since the caller may be the command line.
    const nb::object type = nb::module_::import_("stoker.errors").attr("ModelError");
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
    throw nb::python_error();
  }
}

nb::tuple prompts(const SentenceModules& modules) {
  const EmbeddingConfig config = modules.prompts();
  return nb::make_tuple(config.prompts, config.default_prompt);
}

nb::object simple_pooling(nb::handle config_file) {
  const PoolingConfig config(ModelFiles().optional_json(from_python(config_file)));
  if (!config.includes_prompt || config.modes.size() != 1) return nb::none();
  if (config.modes.front() == Pooling::kCls) return to_python("cls");
  return config.modes.front() == Pooling::kMean ? to_python("mean") : nb::none();
}

}  // namespace

void bind_sentence_modules(nb::module_& module) {
  using Modules = const SentenceModules&;
  module.attr("encoder_option_files") =
      Strings(kEncoderOptionFiles.begin(), kEncoderOptionFiles.end());
  module.def("read_modules", [](nb::handle file) {
    return python_modules(read_modules(JsonValue::read(from_python(file)), {}));
  });
  module.def("simple_pooling", simple_pooling);
  nb::class_<SentenceModules>(module, "SentenceModules")
      .def("__init__",
           [](SentenceModules* self, nb::handle folder) {
             ModelFiles files;
             new (self) SentenceModules(files, from_python(folder));
           })
      .def_prop_ro("are_listed", &SentenceModules::are_listed)
      .def_prop_ro("modules", [](Modules self) { return python_modules(self.modules()); })
      .def_prop_ro("are_standard",
                   [](Modules self) {
                     return std::ranges::all_of(self.modules(), &SentenceModule::is_standard);
                   })
      .def_prop_ro("is_cross_encoder", &SentenceModules::is_cross_encoder)
      .def_prop_ro("encoder_folder", &SentenceModules::encoder_folder)
      .def_prop_ro("lowercases", &SentenceModules::lowercases)
      .def_prop_ro("max_seq_length",
                   [](Modules self) { return limit_of(self.encoder_options()["max_seq_length"]); })
      .def_prop_ro("max_length",
                   [](Modules self) { return limit_of(processing_option(self, "max_length")); })
      .def_prop_ro("pads_to_max_length",
                   [](Modules self) {
                     const JsonValue padding = processing_option(self, "padding");
                     return padding.is_string() && padding.as_string() == "max_length";
                   })
      .def_prop_ro("truncate_dim", [](Modules self) { return self.truncate_dim().value_or(0); })
      .def("prompts", prompts)
      .def("check_embedder", check_embedder, nb::arg("has_max_length"),
           nb::arg("needs_pooling") = true);
}

}  // namespace stoker::python
