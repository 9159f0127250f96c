#include <algorithm>
#include <cstdlib>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/text/bad_text.h"
#include "stoker/text/tokenizer.h"
#include "support/temporary_folder.h"

namespace {

/// Takes from `input` the part before its next line of `=====`.
std::string_view take_section(std::string_view& input) {
  constexpr std::string_view kSeparator = "=====\n";
  const std::string_view section = input.substr(0, input.find(kSeparator));
  input.remove_prefix(std::min(section.size() + kSeparator.size(), input.size()));
  return section;
}

void check_encoding(const stoker::Tokenizer& tokenizer, std::string_view text) {
  const auto encoder = tokenizer.make_encoder();
  const int special = tokenizer.leading_special_tokens() + tokenizer.trailing_special_tokens();
  const int32_t vocabulary_size = tokenizer.vocabulary_size();
  for (const int limit : {special + 2, special + 1000}) {
    std::vector<int32_t> ids;
    std::vector<int32_t> ids_with_spans;
    std::vector<stoker::TextSpan> spans;
    encoder->encode(text, limit, ids, nullptr);
    encoder->encode(text, limit, ids_with_spans, &spans);
    const auto known = [&](int32_t id) { return id >= 0 && id < vocabulary_size; };
    if (ids != ids_with_spans || spans.size() != ids.size() || std::ssize(ids) > limit ||
        !std::ranges::all_of(ids, known)) {
      std::abort();
    }
  }
}

}  // namespace

/// The input's sections are a text and then the files below, of which the empty ones are left out.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view text = take_section(input);
  const stoker::test::TemporaryFolder folder;
  for (const char* name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
        "vocab.txt", "vocab.json", "merges.txt", "tokenizer.model", "bpe.codes"}) {
    if (const std::string_view bytes = take_section(input); !bytes.empty())
      folder.write(name, bytes);
  }
  try {
    const auto tokenizer = stoker::load_tokenizer(folder.path());
    if (stoker::is_utf8(text)) check_encoding(*tokenizer, text);
  } catch (const stoker::ModelError&) {
    return 0;
  } catch (const stoker::BadText&) {
    return 0;
  }
  return 0;
}
