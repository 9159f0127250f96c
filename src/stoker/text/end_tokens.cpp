#include "stoker/text/end_tokens.h"

#include <algorithm>
#include <optional>

#include "stoker/base/error.h"

namespace stoker::text {

void follow_bos_and_eos_flags(const TokenizerConfig& config, const SpecialTokens& defaults,
                              TokenizerSpec& spec) {
  // Makes `ids` agree with the flag for `kSpecialTokenKeys[index]`. Returns whether they changed.
  const auto follow_flag = [&](size_t index, std::vector<int32_t>& ids) {
    const std::string key = kSpecialTokenKeys.at(index);
    const std::string flag_key = "add_" + key;
    const std::optional<int32_t> id = spec.find_id(
        config.fields.contains(key) ? config.special_token(key).content : defaults.at(index));
    const bool is_added = id && std::ranges::count(ids, *id) > 0;
    if (config.fields.value(flag_key, nlohmann::json()).is_null() ||
        config.flag(flag_key.c_str(), false) == is_added) {
      return false;
    }
    if (!id) throw ModelError("{} is true, but there is no {}", flag_key, key);
    ids = is_added ? std::vector<int32_t>() : std::vector{*id};
    return true;
  };
  PostProcessor& post = spec.post_processor;
  const bool starts_anew = follow_flag(/*index=*/0, post.leading_ids);
  const bool ends_anew = follow_flag(/*index=*/1, post.trailing_ids);
  if (!starts_anew && !ends_anew) return;
  using enum PairPart::Kind;
  post.pair.clear();
  for (const int32_t type : {0, 1}) {
    for (const int32_t id : post.leading_ids) post.pair.push_back({kToken, id, type});
    post.pair.push_back({type == 0 ? kFirstText : kSecondText, 0, type});
    for (const int32_t id : post.trailing_ids) post.pair.push_back({kToken, id, type});
  }
}

}  // namespace stoker::text
