#include <gmock/gmock.h>

#include "stoker/base/error.h"
#include "support/error_matchers.h"
#include "text/small_tokenizers.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;

void expect_patch_refused(nlohmann::json file, std::string_view patch, const char* naming) {
  file.merge_patch(parse(patch));
  EXPECT_THAT([&] { load(file); }, throws<ModelError>("tokenizer.json", naming)) << patch;
}

TEST(TokenizerFiles, RefusesUnsupportedStepsByName) {
  const auto bert = word_piece_json();
  expect_patch_refused(bert, R"({"normalizer": {"type": "Novel"}})", "normalizer Novel is not");
  expect_patch_refused(
      bert, R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "a*"}, "content": ""}})",
      "a*");
  expect_patch_refused(bert, R"({"pre_tokenizer": {"type": "FixedLength"}})", "FixedLength is not");
  expect_patch_refused(bert, R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers":
                                 [{"type": "Metaspace"}, {"type": "Whitespace"}]}})",
                       "Whitespace is not supported after");
  expect_patch_refused(bert, R"({"pre_tokenizer": {"type": "Punctuation", "behavior": "Novel"}})",
                       "Novel is not");
  expect_patch_refused(bert,
                       R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}})",
                       "only with BPE");
  expect_patch_refused(bert, R"({"post_processor": {"type": "Novel"}})", "Novel is not");
  expect_patch_refused(bert, R"({"model": {"type": "WordLevel"}})", "WordLevel is not");
  expect_patch_refused(byte_pairs_json(), R"({"model": {"dropout": 0.1}})", "dropout");
  expect_patch_refused(unigram_json(), R"({"model": {"byte_fallback": true}})", "byte_fallback");
  expect_patch_refused(unigram_json(), R"({"pre_tokenizer": {"prepend_scheme": "last"}})", "last");
}

TEST(TokenizerFiles, RefusesContradictions) {
  expect_patch_refused(word_piece_json(), R"({"model": {"unk_token": "?"}})", "'?'");
  expect_patch_refused(word_piece_json(), R"({"model": {"vocab": {"tea": -1}}})", "-1");
  expect_patch_refused(word_piece_json(), R"({"model": {"vocab": 7}})", "damaged");
  expect_patch_refused(word_piece_json(), R"({"post_processor": {"cls": []}})", "damaged");
  expect_patch_refused(byte_pairs_json(), R"({"model": {"merges": ["e t"]}})", "'e' and 't'");
  expect_patch_refused(unigram_json(), R"({"model": {"unk_id": 8}})", "unk_id");
  expect_patch_refused(unigram_json(),
                       R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAA="}})",
                       "character map is damaged");
  expect_patch_refused(unigram_json(),
                       R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AA!A"}})",
                       "not base64");
}

TEST(TokenizerFiles, NamesAMissingOrDamagedFile) {
  const TemporaryFolder folder;
  const auto load_folder = [&] { load_tokenizer(folder.path()); };
  EXPECT_THAT(load_folder, throws<ModelError>(folder.path().string(), "no tokenizer.json"));
  folder.write("vocab.txt", "[UNK]\n\xFF\n");
  EXPECT_THAT(load_folder, throws<ModelError>("vocab.txt", "not UTF-8"));
  folder.write("vocab.txt", "tea\n");
  EXPECT_THAT(load_folder, throws<ModelError>("'[UNK]' is not in the vocabulary"));
  folder.write("tokenizer.json", "");
  EXPECT_THAT(load_folder, throws<ModelError>("tokenizer.json", "empty"));
  folder.write("tokenizer.json", word_piece_json().dump().substr(0, 200));
  EXPECT_THAT(load_folder, throws<ModelError>("tokenizer.json is damaged"));
  folder.write("tokenizer.json", word_piece_json().dump());
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer", "cls_token": 1})");
  EXPECT_THAT(load_folder, throws<ModelError>("tokenizer_config.json is damaged"));
  folder.write("tokenizer_config.json", "{}");
  folder.write("added_tokens.json", R"({"zorp": "7"})");
  EXPECT_THAT(load_folder, throws<ModelError>("added_tokens.json is damaged"));
  folder.write("special_tokens_map.json", R"({"cls_token": {}})");
  EXPECT_THAT(load_folder, throws<ModelError>("special_tokens_map.json is damaged"));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  EXPECT_THAT(load_folder, throws<ModelError>("BertJapaneseTokenizer is not supported"));
  folder.write("special_tokens_map.json", "{}");
  folder.write("added_tokens.json", "{}");
  folder.write("tokenizer_config.json", R"({"fix_mistral_regex": true})");
  EXPECT_NO_THROW(load_folder());  // transformers heeds it only in a Mistral model.
}

TEST(TokenizerFiles, ReadsAVocabularySavedOnWindows) {
  const TemporaryFolder folder;
  const auto config = folder.write("tokenizer_config.json", R"({"do_lower_case": false})");
  const auto vocabulary = folder.write(
      "vocab.txt", "\uFEFF[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\nTea\r\ntea\r\n \r\n\r\n");
  const auto tokenizer = load_tokenizer(folder.path());
  EXPECT_THAT(tokenizer->files(), ElementsAre(config, vocabulary));
  EXPECT_EQ(tokenizer->vocabulary_size(), 7);
  EXPECT_EQ(tokenizer->leading_special_tokens(), 1);
  EXPECT_EQ(tokenizer->trailing_special_tokens(), 1);
  EXPECT_THAT(encode(*tokenizer, "Tea tea[PAD]").ids, ElementsAre(2, 5, 6, 0, 3));
}

TEST(TokenizerFiles, IgnoresSavedLengthsButNotTheSideToCut) {
  auto file = word_piece_json();
  file.merge_patch(parse(R"({"truncation": {"max_length": 3, "direction": "Left"},
                             "padding": {"strategy": {"Fixed": 128}}})"));
  const auto tokenizer = load(file);
  EXPECT_THAT(encode(*tokenizer, "tea time").ids, ElementsAre(1, 4, 5, 2));
  EXPECT_THAT(encode(*tokenizer, "tea time", 3).ids, ElementsAre(1, 5, 2));
}

TEST(TokenizerFiles, AModelTypeAloneDoesNotOverruleTheSavedSteps) {
  auto file = word_piece_json();
  file["normalizer"]["lowercase"] = false;
  const TemporaryFolder folder;
  folder.write("tokenizer.json", file.dump());
  folder.write("config.json", R"({"model_type": "bert"})");
  EXPECT_THAT(encode(*load_tokenizer(folder.path()), "Tea").ids, ElementsAre(1, 0, 2));
}

}  // namespace
}  // namespace stoker::test
