#include "stoker/table/columns/template_inputs.h"

#include <algorithm>
#include <string>
#include <utility>

#include <arrow/array/builder_binary.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"
#include "stoker/options/prompt_template.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

/// "2.0" becomes "2", and "09:30:00.250Z" becomes "09:30:00.25Z".
void trim_fraction(std::string& text) {
  const size_t point = text.find('.');
  if (point == std::string::npos) return;
  const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const size_t last = text.find_last_not_of('0', end - 1);
  const size_t kept = last == point ? point : last + 1;
  text.erase(kept, end - kept);
}

}  // namespace

std::vector<NamedInput> template_inputs(const ModelOptions& model) {
  std::vector<NamedInput> inputs;
  for (std::string& name : template_columns(model.prompt_template.value_or(""))) {
    if (name == "text" && model.column) {
      inputs.push_back({.name = *model.column, .takes_scalars = true});
    } else {
      inputs.push_back({std::move(name), "--template: the column", /*takes_scalars=*/true});
    }
  }
  return inputs;
}

bool uses_column_flag(const ModelOptions& model) {
  const std::vector<std::string> names = template_columns(model.prompt_template.value_or(""));
  return names.empty() || std::ranges::count(names, "text") > 0;
}

bool holds_scalars(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::DICTIONARY:
      return holds_scalars(*static_cast<const arrow::DictionaryType&>(type).value_type());
    case arrow::Type::RUN_END_ENCODED:
      return holds_scalars(*type.field(1)->type());
    default:
      return arrow::is_primitive(type.id()) || arrow::is_decimal(type.id());
  }
}

std::shared_ptr<arrow::Array> scalars_as_text(const std::shared_ptr<arrow::Array>& values) {
  constexpr std::string_view kSubject = "a column of --template";
  if (!holds_scalars(*values->type())) return values;
  const ValueFormatter format = make_formatter(*arrow::field("", values->type()), values);
  arrow::LargeStringBuilder texts;
  std::string text;
  for (int64_t row = 0; row < values->length(); ++row) {
    text.clear();
    const TextKind kind = format(row, text);
    if (!arrow::is_decimal(values->type_id())) trim_fraction(text);
    const bool is_missing = kind == TextKind::kNull || text == "NaN";
    check(is_missing ? texts.AppendNull() : texts.Append(text), kSubject);
  }
  return unwrap(texts.Finish(), kSubject);
}

}  // namespace stoker
