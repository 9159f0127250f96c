#pragma once

// What the bindings of the commands share.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "bindings.h"
#include "interpreter.h"
#include "stoker/base/notify.h"
#include "stoker/job/job.h"
#include "stoker/options/named_models.h"
#include "stoker/options/option.h"

namespace stoker::python {

/// What the C++ core asks of Python in the course of one call, served on the calling thread.
struct Services {
  explicit Services(nb::handle host)
      : resolve_model(host.attr("resolve_model")),
        load_function(host.attr("load_function")),
        say(host.attr("notify")) {
    hooks.load_function = function_hook(load_function, on_caller);
  }

  /// Gives `work(context)`, run as by `Caller::wait_for`. `loaded` may be null.
  template <class Work>
  auto run(const Threaded<Predictor>* loaded, const Work& work) {
    std::shared_ptr<Predictor> shared = loaded ? loaded->share() : nullptr;
    std::invoke_result_t<Work, JobContext> result{};
    caller.wait_for([&] {
      const std::shared_ptr<Predictor> predictor = std::move(shared);  // Let go of without the GIL.
      result = work(JobContext{hooks, caller.cancellation(), notify, predictor.get()});
    });
    return result;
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

/// From {name: {option: texts}}.
inline void add_models(const nb::dict& models, JobOptions& options) {
  for (const auto [name, own] : models) {
    NamedModel& model = add_model(options, from_python(name));
    naming_model(model.name, [&, own = own] {
      for (const auto [option, texts] : nb::cast<nb::dict>(own))
        set_model_option(model, from_python(option), nb::cast<Strings>(texts));
    });
  }
}

/// Has the options of `groups` check and store a list of texts for each name. For "model" there
/// may be a dict of named models instead.
template <class Target>
Target parse_options(const nb::dict& texts_by_name, std::span<const OptionGroupOf<Target>> groups) {
  Target options;
  for (const auto [python_name, texts] : texts_by_name) {
    const auto& option = option_named(from_python(python_name), groups);
    if constexpr (std::derived_from<Target, JobOptions>) {
      if (nb::isinstance<nb::dict>(texts)) {
        add_models(nb::cast<nb::dict>(texts), options);
        continue;
      }
    }
    option.set(options, nb::cast<Strings>(texts));
  }
  return options;
}

}  // namespace stoker::python
