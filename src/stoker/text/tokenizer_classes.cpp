#include "stoker/text/tokenizer_classes.h"

#include <algorithm>
#include <string>

#include "stoker/base/strings.h"

namespace stoker::text {
namespace {

constexpr SpecialTokens kBertTokens = {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
constexpr SpecialTokens kDebertaTokens = {"[CLS]", "[SEP]", "[UNK]", "[SEP]",
                                          "[PAD]", "[CLS]", "[MASK]"};
constexpr SpecialTokens kAlbertTokens = {"[CLS]", "[SEP]", "<unk>", "[SEP]",
                                         "<pad>", "[CLS]", "[MASK]"};
constexpr SpecialTokens kMpnetTokens = {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"};
constexpr SpecialTokens kRobertaTokens = {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
constexpr SpecialTokens kT5Tokens = {"", "</s>", "<unk>", "", "<pad>", "", ""};
constexpr SpecialTokens kGpt2Tokens = {
    "<|endoftext|>", "<|endoftext|>", "<|endoftext|>", "", "", "", ""};
constexpr SpecialTokens kLlamaTokens = {"<s>", "</s>", "<unk>", "", "", "", ""};
constexpr SpecialTokens kQwen2Tokens = {
    "", "<|endoftext|>", "<|endoftext|>", "", "<|endoftext|>", "", ""};
constexpr SpecialTokens kGemmaTokens = {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"};

constexpr auto kTokenizerClasses = [] {
  using enum ClassSteps;
  using enum WordModel::Kind;
  return std::to_array<TokenizerClass>({
      {"bert nomic_bert", "Bert", kBert, kWordPiece, kBertTokens, true},
      {"distilbert", "DistilBert", kBert, kWordPiece, kBertTokens},
      {"mpnet", "MPNet", kMpnet, kWordPiece, kMpnetTokens},
      {"roberta", "Roberta", kRoberta, kBytePairs, kRobertaTokens},
      {"deberta-v2", "DebertaV2", kDebertaV2, kUnigram, kDebertaTokens, true},
      {"xlm-roberta", "XLMRoberta", kXlmRoberta, kUnigram, kRobertaTokens},
      {"electra layoutlm lxmert mobilebert squeezebert",
       "Electra LayoutLM Lxmert MobileBert SqueezeBert", kBert, kWordPiece, kBertTokens, true,
       true},
      {"bart led longformer mvp", "Bart LED Longformer Mvp", kRoberta, kBytePairs, kRobertaTokens,
       false, true},
      {"gpt2", "GPT2", kGpt2, kBytePairs, kGpt2Tokens, false, true},
      {"deberta", "Deberta", kDeberta, kBytePairs, kDebertaTokens, true, true},
      {"camembert", "Camembert", kCamembert, kUnigram, kRobertaTokens, false, true},
      {"albert", "Albert", kAlbert, kUnigram, kAlbertTokens, false, true},
      {"t5", "T5", kT5, kUnigram, kT5Tokens, false, true},
      {"", "Bertweet Phobert", kBertweet, kBytePairs, kRobertaTokens},
      {"", "Llama", kLlama, kBytePairs, kLlamaTokens},
      {"qwen2 qwen3", "Qwen2", kQwen2, kBytePairs, kQwen2Tokens},
      {"gemma gemma2 gemma3 gemma3_text", "Gemma", kGemma, kBytePairs, kGemmaTokens},
  });
}();

}  // namespace

const TokenizerClass* find_tokenizer_class(std::string_view name, std::string_view model_type) {
  const auto matches = [&](const std::string& word) {
    return name.empty() ? !word.empty() && word == model_type : word + "Tokenizer" == name;
  };
  for (const TokenizerClass& known : kTokenizerClasses) {
    if (std::ranges::any_of(split(name.empty() ? known.model_types : known.names, ' '), matches)) {
      return &known;
    }
  }
  return nullptr;
}

const char* sentence_piece_name(ClassSteps steps) {
  using enum ClassSteps;
  if (steps == kXlmRoberta || steps == kCamembert) return "sentencepiece.bpe.model";
  if (steps == kDebertaV2) return "spm.model";
  if (steps == kAlbert || steps == kT5) return "spiece.model";
  return steps == kLlama || steps == kGemma ? "tokenizer.model" : nullptr;
}

bool keeps_saved_steps(std::string_view name) {
  return name == "TokenizersBackend" || name == "PreTrainedTokenizer" ||
         name == "ConvBertTokenizer";
}

}  // namespace stoker::text
