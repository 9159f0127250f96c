#include "stoker/text/tokenizer.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "stoker/text/encoder.h"
#include "stoker/text/tokenizer_folder.h"

namespace stoker {
namespace {

class SpecTokenizer final : public Tokenizer {
 public:
  SpecTokenizer(text::TokenizerSpec spec, std::vector<std::filesystem::path> files)
      : spec_(std::move(spec)), matchers_(spec_), files_(std::move(files)) {}

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return text::make_encoder(spec_, matchers_);
  }

  int32_t vocabulary_size() const override { return spec_.id_limit(); }
  int leading_special_tokens() const override { return spec_.post_processor.leading_ids.size(); }
  int trailing_special_tokens() const override { return spec_.post_processor.trailing_ids.size(); }
  const PairLayout& pair_layout() const override { return spec_.post_processor.pair; }
  bool truncates_left() const override { return spec_.truncates_left; }
  const std::vector<std::filesystem::path>& files() const override { return files_; }

  bool encodes_like(const Tokenizer& other) const override {
    const auto steps = [](const text::TokenizerSpec& spec) {
      return std::tie(spec.added_tokens, spec.normalizers, spec.pre_tokenizer, spec.post_processor,
                      spec.truncates_left, spec.named_unknown_id, spec.model);
    };
    const auto* alike = dynamic_cast<const SpecTokenizer*>(&other);
    return alike && steps(spec_) == steps(alike->spec_);
  }

 private:
  text::TokenizerSpec spec_;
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
  text::TokenizerSpec spec = text::read_tokenizer_folder(folder, files);
  changed_rules.merge(spec.changed_rules);
  if (options.lowercase) {
    text::Normalizer lowercase = text::lowercase_normalizer();
    if (std::ranges::count(spec.normalizers, lowercase.type, &text::Normalizer::type) == 0) {
      spec.normalizers.insert(spec.normalizers.begin(), std::move(lowercase));
    }
  }
  return std::make_shared<SpecTokenizer>(std::move(spec), std::move(files));
}

}  // namespace stoker
