#include "stoker/report/page.h"

#include <algorithm>
#include <functional>
#include <span>
#include <variant>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/options/option.h"

namespace stoker::report {
namespace {

/// A shell's pattern can give thousands of inputs.
std::string list_text(std::span<const std::string> items, size_t most) {
  const size_t shown = std::min(items.size(), most);
  std::string text = fmt::format("{}", fmt::join(items.first(shown), ", "));
  if (shown == items.size()) return text;
  return fmt::format("{} and {} more", text, with_commas(items.size() - shown));
}

Html definition(std::string_view term, std::string_view meaning) {
  return Html::of("<div><dt>{}</dt><dd>{}</dd></div>\n", term, meaning);
}

constexpr size_t kMostNamed = 3;

std::string model_text(const JobOptions& options) {
  return options.model + (options.trivial ? " (--trivial)" : "");
}

std::string device_text(const BackendInfo& backend) {
  return fmt::format("{} ({}), {}", backend.device, backend.processor, name_of(backend.precision));
}

Html named_model_fact(const JobStats& job, size_t index) {
  const ModelSettings& model = job.settings.models[index];
  std::string text = fmt::format("{}, reading {}, on {}", model_text(options_in_force(job, index)),
                                 list_text(model.columns, kMostNamed), device_text(model.backend));
  if (job.metrics.model_batches > 0)
    text += fmt::format(": {} of the model time", percent_text(job.metrics.share_of(index)));
  return definition("Model " + model.options.name, text);
}

Html job_facts(const JobStats& job) {
  const JobOptions options = options_in_force(job);
  const Html input = definition("Input", list_text(options.input, kMostNamed));
  Html facts;
  if (job.has_named_models()) {
    for (size_t index = 0; index < job.settings.models.size(); ++index)
      facts += named_model_fact(job, index);
    facts += input;
    return facts;
  }
  facts += definition("Model", model_text(options));
  facts += input;
  if (options.column) facts += definition("Column", *options.column);
  if (options.columns) facts += definition("Columns", list_text(*options.columns, kMostNamed));
  facts += definition("Device", device_text(job.main_backend()));
  return facts;
}

/// Nothing for the tuner's settings, which come without a reason.
Html remedy_explanation(const tuning::Remedy& remedy) {
  if (remedy.reason.empty()) return {};
  return Html::of("<p>Why: {}.{}</p>", remedy.reason,
                  remedy.caveat.empty() ? "" : " But " + remedy.caveat + '.');
}

Html remedy_list(const std::vector<tuning::Remedy>& remedies) {
  if (remedies.empty()) return {};
  Html items;
  for (const tuning::Remedy& remedy : remedies) {
    const tuning::Gain& gain = remedy.gain;
    items += Html::of(
        "<li><code>{}</code> <strong>{}</strong> "
        "<span class=\"caption\">({:.2f} to {:.2f}, with 99% confidence)</span>{}</li>\n",
        tuning::flags_text(remedy.changes), times_as_fast(gain.factor), gain.least, gain.most,
        remedy_explanation(remedy));
  }
  return Html::of(R"(<h2>What to change</h2><ol class="remedies">{}</ol>)", items);
}

Html note_list(const std::vector<tuning::Note>& notes) {
  if (notes.empty()) return {};
  Html items;
  for (const tuning::Note& note : notes) items += Html::of("<li>{}</li>\n", note.text);
  return Html::of(R"(<h2>Worth knowing</h2><ul class="notes">{}</ul>)", items);
}

Html verdict_header(const Page& page) {
  Html figures;
  for (const Page::Figure& figure : page.figures) figures += definition(figure.name, figure.value);
  return Html::of(
      "<header class=\"wide\"><p class=\"command\">stoker {}</p><h1>{}</h1>\n"
      "<p class=\"summary\">{}</p><dl class=\"figures\">{}</dl>{}{}<dl class=\"facts\">{}</dl>"
      "</header>\n",
      page.command, page.headline, page.summary, figures, remedy_list(page.remedies),
      note_list(page.notes), job_facts(page.job));
}

/// Empty for a setting that is unset or off.
std::string setting_text(const OptionValue& value) {
  constexpr size_t kMostListed = 50;
  if (const bool* is_on = std::get_if<bool>(&value)) return *is_on ? "on" : "";
  const auto* list = std::get_if<std::vector<std::string>>(&value);
  return list && list->empty() ? "''" : list_text(value_texts(value), kMostListed);
}

Html settings_list(const JobOptions& options, const auto& is_listed) {
  Html entries;
  for (const Option& option : all_options()) {
    const std::string text = setting_text(option.get(options));
    if (!text.empty() && is_listed(option)) entries += definition(option.flag(), text);
  }
  return Html::of(R"(<dl class="settings">{}</dl>)", entries);
}

Html settings_section(const JobStats& job) {
  const auto is_own = [&](const Option& option) {
    return job.has_named_models() && option.differs_by_model();
  };
  Html lists = settings_list(options_in_force(job), std::not_fn(is_own));
  for (size_t index = 0; index < job.options.models.size(); ++index) {
    lists += Html::of("<h3>Model {}</h3>{}", job.options.models[index].name,
                      settings_list(options_in_force(job, index), is_own));
  }
  return section("Settings", "As in force, with those that stoker derived.", lists,
                 /*is_wide=*/true);
}

}  // namespace

std::string page_html(const Page& page) {
  return Html::of(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>stoker {}: {}</title>
<style>{}</style>
</head>
<body>
<main>
{}{}{}</main>
<footer>stoker {}</footer>
</body>
</html>
)",
                  page.command, page.headline, page_style(), verdict_header(page), page.sections,
                  settings_section(page.job), STOKER_VERSION)
      .markup();
}

}  // namespace stoker::report
