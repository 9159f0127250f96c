#include "stoker/model/named_tokenizer.h"

#include "stoker/model/model_files.h"
#include "stoker/model/sentence_modules.h"

namespace stoker {
namespace {

/// 0 if the tokenizer has no such token; the mask hides whatever stands there.
int32_t find_padding_id(const Tokenizer& tokenizer, const JsonValue& saved) {
  std::vector<std::string> candidates = {"[PAD]", "<pad>"};
  if (saved) candidates = {(saved.is_string() ? saved : saved["content"]).as_string()};
  const int leading = tokenizer.leading_special_tokens();
  const int alone = leading + 1 + tokenizer.trailing_special_tokens();
  const std::unique_ptr<TextEncoder> encoder = tokenizer.make_encoder();
  for (const std::string& text : candidates) {
    std::vector<int32_t> ids;
    encoder->encode(text, alone + 1, ids, nullptr);
    if (std::ssize(ids) == alone) return ids[leading];
  }
  return 0;
}

}  // namespace

int32_t add_named_tokenizer(Model& model, const std::filesystem::path& folder) {
  ModelFiles files;
  const JsonValue config = files.optional_json(folder / "tokenizer_config.json");
  const JsonValue sentence = read_encoder_options(files, folder);
  if (sentence &&
      std::filesystem::path(sentence.origin()).filename() != "sentence_bert_config.json") {
    model.changed_rules.insert(kOlderOptionsRule);
  }
  model.tokenizer = load_tokenizer(folder, {.lowercase = sentence["do_lower_case"].bool_or(false)},
                                   &model.changed_rules);
  for (const std::filesystem::path& file : model.tokenizer->files()) files.record(file);
  model.files.insert(model.files.end(), files.paths().begin(), files.paths().end());

  constexpr double kLongestLimit = 1 << 20;  // transformers saves "no limit" as 1e30.
  for (const JsonValue& limit : {config["model_max_length"], sentence["max_seq_length"]}) {
    if (!limit || limit.as_number() > kLongestLimit) continue;
    model.max_tokens = limit.as_size();
    model.max_tokens_source = std::filesystem::path(limit.origin()).filename().string();
  }
  return find_padding_id(*model.tokenizer, config["pad_token"]);
}

}  // namespace stoker
