#include "stoker/options/options.h"

#include <filesystem>

#include "stoker/base/cores.h"
#include "stoker/options/spellings.h"

namespace stoker {

std::string_view name_of(TaskKind task) { return kTaskNames.at(static_cast<size_t>(task)); }

std::string_view name_of(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

std::string_view name_of(InstructionSet instruction_set) {
  return kInstructionSetNames.at(static_cast<size_t>(instruction_set));
}

std::string_view name_of(InputFormat format) {
  return kInputFormatNames.at(static_cast<size_t>(format));
}

std::string_view name_of(Quoting quoting) { return kQuotingNames.at(static_cast<size_t>(quoting)); }

int thread_count(const RuntimeOptions& options) {
  return options.threads ? *options.threads : available_cores();
}

bool names_function(const ModelOptions& options) {
  const std::string& name = options.model;
  std::error_code ignored;
  return name.find(':') != std::string::npos && name.find('/') == std::string::npos &&
         !std::filesystem::exists(name, ignored);
}

bool names_onnx_file(const ModelOptions& options) {
  std::error_code ignored;
  return options.model.ends_with(".onnx") && !std::filesystem::is_directory(options.model, ignored);
}

bool is_external(const ModelOptions& options) {
  return options.engine == Engine::kTorch || names_onnx_file(options) || names_function(options);
}

bool blames_rows(const std::optional<ErrorBudget>& max_errors) {
  return max_errors && max_errors->amount > 0;
}

}  // namespace stoker
