#pragma once

// What the bindings of the commands share.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bindings.h"
#include "interpreter.h"
#include "stoker/base/notify.h"
#include "stoker/options/option.h"

namespace stoker::python {

/// What the engine asks of Python in the course of one call, served on the calling thread.
struct Services {
  explicit Services(nb::handle host)
      : resolve_model(host.attr("resolve_model")),
        load_function(host.attr("load_function")),
        say(host.attr("notify")) {
    hooks.load_function = function_hook(load_function, on_caller);
  }

  const nb::object resolve_model;
  const nb::object load_function;
  const nb::object say;
  Caller caller;
  const WithGil on_caller = [this](const auto& function) { caller.call(function); };
  Hooks hooks = python_hooks(resolve_model, on_caller, on_caller);
  const Notify notify = [this](std::string_view message) {
    caller.call([&] { say(to_python(message)); });
  };
};

/// Has the options of `groups` check and store a list of texts for each name.
template <class Target>
Target parse_options(const nb::dict& texts_by_name, std::span<const OptionGroupOf<Target>> groups) {
  Target settings;
  for (const auto [python_name, python_texts] : texts_by_name) {
    const std::string name = from_python(python_name);
    const auto* option = option_like(name, groups);
    require_option_name(name, option);
    std::vector<std::string> texts;
    for (const nb::handle text : python_texts) texts.push_back(from_python(text));
    option->set(settings, texts);
  }
  return settings;
}

}  // namespace stoker::python
