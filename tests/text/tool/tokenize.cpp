// Lets tests/python/models/test_tokenizers.py compare our tokenizers with the reference.
//
//   stoker_tokenize FOLDER MAX_TOKENS [--lowercase] < texts > results
//
// Each input line is a JSON string. Each output line has `cut`, `ids`, and `spans` as [begin, end]
// pairs. The program fails if asking for spans changes the ids, which take another path then.

#include <iostream>
#include <string>

#include <fmt/core.h>
#include <simdjson.h>

#include "stoker/base/error.h"
#include "stoker/text/tokenizer.h"

namespace {

std::string describe(stoker::TextEncoder& encoder, std::string_view text, int max_tokens) {
  std::vector<int32_t> ids;
  std::vector<int32_t> ids_with_spans;
  std::vector<stoker::TextSpan> spans;
  const bool cut = encoder.encode(text, max_tokens, ids, nullptr);
  if (cut != encoder.encode(text, max_tokens, ids_with_spans, &spans) || ids != ids_with_spans ||
      spans.size() != ids.size()) {
    throw stoker::Error("asking for spans changes the result for '{}'", text);
  }
  std::string id_list;
  std::string span_list;
  for (size_t i = 0; i < ids.size(); ++i) {
    const char* comma = i == 0 ? "" : ",";
    id_list += fmt::format("{}{}", comma, ids[i]);
    span_list += fmt::format("{}[{},{}]", comma, spans[i].begin, spans[i].end);
  }
  return fmt::format(R"({{"cut":{},"ids":[{}],"spans":[{}]}})", cut, id_list, span_list);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw stoker::Error("usage: stoker_tokenize FOLDER MAX_TOKENS [--lowercase]");
  const auto tokenizer = stoker::load_tokenizer(argv[1], {.lowercase = argc > 3});
  const auto encoder = tokenizer->make_encoder();
  const int max_tokens = std::stoi(argv[2]);
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  simdjson::dom::parser parser;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << describe(*encoder, std::string_view(parser.parse(line)), max_tokens) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
