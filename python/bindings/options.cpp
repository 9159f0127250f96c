// Python's keywords, as the options table defines them, and errors that name them.

#include <array>
#include <cctype>
#include <string>

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/cluster/plan/plan_options.h"
#include "stoker/options/config_file.h"
#include "stoker/options/labels_file.h"
#include "stoker/options/option.h"

namespace stoker::python {
namespace {

/// As `describe_options` in _native.pyi.
template <class Target>
nb::list describe(std::span<const OptionGroupOf<Target>> groups) {
  constexpr std::array kScopeNames = {"model", "task", "table", "files"};
  nb::list rows;
  for (const auto& group : groups) {
    for (const OptionText& option : group.options) {
      rows.append(nb::make_tuple(to_python(option.name),
                                 kScopeNames.at(static_cast<size_t>(option.scope)),
                                 option.per_model, option.python_type));
    }
  }
  return rows;
}

/// The values that differ from the defaults.
nb::dict values_given(const JobOptions& options) {
  nb::dict values;
  for (const Option& option : all_options()) {
    if (option.is_given(options)) values[to_python(option.name)] = option.get(options);
  }
  const nb::dict models;
  for (const NamedModel& model : options.models) {
    const nb::dict own;
    if (!model.model.empty()) own["model"] = model.model;
    for (const auto& [name, value] : model.options) own[to_python(name)] = value;
    models[to_python(model.name)] = own;
  }
  if (!options.models.empty()) values["model"] = models;
  return values;
}

JobOptions parse_job_options(const nb::dict& texts_by_name) {
  JobOptions options = parse_options(texts_by_name, option_groups());
  read_labels_file(options);
  return options;
}

nb::dict read_config(const std::string& path) {
  JobOptions options;
  apply_config(path, options);
  return values_given(options);
}

/// A message for the command line, with `max_length` in the place of --max-length.
std::string with_keywords(std::string message) {
  const auto in_word = [&](size_t at) {
    return at < message.size() && (std::isalnum(static_cast<unsigned char>(message[at])) ||
                                   message[at] == '-' || message[at] == '/');
  };
  const auto replace = [&](const std::string& flag, std::string_view name) {
    for (size_t at = message.find(flag); at != std::string::npos; at = message.find(flag, at + 1)) {
      if (in_word(at - 1) || in_word(at + flag.size())) continue;
      message.replace(at, flag.size(), fmt::format("`{}`", name));
    }
  };
  for (const Option& option : all_options()) {
    replace(option.flag(), option.name);
  }
  replace("--config", "config");
  replace("--budget", "budget");
  replace("--save", "save");
  replace("--for", "for_");
  for (const auto& group : cluster::plan_option_groups()) {
    for (const OptionText& option : group.options) replace(option.flag(), option.name);
  }
  return message;
}

void raise_as(const char* class_name, const std::string& message, const char* code = nullptr) {
  const nb::object type = nb::module_::import_("stoker.errors").attr(class_name);
  const nb::object error = type(with_keywords(message));
  if (code) error.attr("code") = code;
  PyErr_SetObject(type.ptr(), error.ptr());
}

void translate_error(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const UsageError& error) {
    raise_as("UsageError", error.what());
  } catch (const InputError& error) {
    raise_as("InputError", error.what());
  } catch (const ModelError& error) {
    raise_as("ModelError", error.what());
  } catch (const OutOfMemory& error) {
    raise_as("DeviceError", error.what(), "out_of_memory");
  } catch (const DeviceError& error) {
    raise_as("DeviceError", error.what());
  } catch (const OutputError& error) {
    raise_as("OutputError", error.what());
  } catch (const Cancelled&) {
    // Whoever else stops a run raises their own reason.
    raise_as("UsageError", "the model is closed");
  } catch (const Error& error) {
    raise_as("Error", error.what());
  }
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::register_exception_translator(translate_error);
  nb::class_<JobOptions>(module, "Options")
      .def("given", values_given)
      .def("name", [](const JobOptions& options) { return options.name; })
      .def("names_function", [](const JobOptions& options) { return names_function(options); });
  module.def("parse_job_options", parse_job_options, nb::arg("texts"));
  module.def("read_config", read_config, nb::arg("path"));
  module.def("describe_options", [] { return describe(option_groups()); });
  module.def("describe_plan_options", [] { return describe(cluster::plan_option_groups()); });
  module.def("with_keywords", with_keywords, nb::arg("message"));
}

}  // namespace stoker::python
