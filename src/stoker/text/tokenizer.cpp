#include "stoker/text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "stoker/text/encoder.h"
#include "stoker/text/tokenizer_folder.h"

namespace stoker {
namespace {

class RecipeTokenizer final : public Tokenizer {
 public:
  RecipeTokenizer(text::Recipe recipe, std::vector<std::filesystem::path> files)
      : recipe_(std::move(recipe)), matchers_(recipe_), files_(std::move(files)) {}

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return text::make_encoder(recipe_, matchers_);
  }

  int32_t vocabulary_size() const override { return recipe_.id_limit(); }
  int leading_special_tokens() const override { return recipe_.post_processor.leading_ids.size(); }
  int trailing_special_tokens() const override {
    return recipe_.post_processor.trailing_ids.size();
  }
  const PairLayout& pair_layout() const override { return recipe_.post_processor.pair; }
  bool truncates_left() const override { return recipe_.truncates_left; }
  const std::vector<std::filesystem::path>& files() const override { return files_; }

 private:
  text::Recipe recipe_;
  text::AddedTokenMatchers matchers_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace

std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder,
                                                const TokenizerOptions& options) {
  std::set<std::string> changed_rules;
  return text::load_tokenizer(folder, options, changed_rules);
}

std::shared_ptr<const Tokenizer> text::load_tokenizer(const std::filesystem::path& folder,
                                                      const TokenizerOptions& options,
                                                      std::set<std::string>& changed_rules) {
  std::vector<std::filesystem::path> files;
  text::Recipe recipe = text::read_tokenizer_folder(folder, files);
  changed_rules.merge(recipe.changed_rules);
  if (options.lowercase) {
    text::Normalizer lowercase = text::lowercase_normalizer();
    if (std::ranges::count(recipe.normalizers, lowercase.type, &text::Normalizer::type) == 0) {
      recipe.normalizers.insert(recipe.normalizers.begin(), std::move(lowercase));
    }
  }
  return std::make_shared<RecipeTokenizer>(std::move(recipe), std::move(files));
}

}  // namespace stoker
