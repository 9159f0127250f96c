#include "stoker/report/page.h"

#include <algorithm>
#include <span>
#include <type_traits>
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

Html job_facts(const JobStats& job) {
  constexpr size_t kMostNamed = 3;
  const JobOptions settings = options_in_force(job);
  Html facts = definition("Model", settings.model + (settings.trivial ? " (--trivial)" : ""));
  facts += definition("Input", list_text(settings.input, kMostNamed));
  if (settings.column) facts += definition("Column", *settings.column);
  if (settings.columns) facts += definition("Columns", list_text(*settings.columns, kMostNamed));
  facts += definition(
      "Device", fmt::format("{} ({}), {}", job.main_backend().device, job.main_backend().processor,
                            name_of(job.main_backend().precision)));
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
  const auto text = []<class T>(const T& held) -> std::string {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return "";
    } else if constexpr (std::is_same_v<T, bool>) {
      return held ? "on" : "";
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return held.empty() ? "''" : list_text(held, kMostListed);
    } else {
      return fmt::to_string(held);
    }
  };
  return std::visit(text, value);
}

Html settings_section(const JobOptions& settings) {
  Html entries;
  for (const Option& option : all_options()) {
    const std::string text = setting_text(option.get(settings));
    if (!text.empty()) entries += definition(option.flag(), text);
  }
  return section("Settings", "As in force, with those that stoker derived.",
                 Html::of(R"(<dl class="settings">{}</dl>)", entries), /*is_wide=*/true);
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
                  settings_section(options_in_force(page.job)), STOKER_VERSION)
      .markup();
}

}  // namespace stoker::report
