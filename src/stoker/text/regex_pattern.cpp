#define PCRE2_CODE_UNIT_WIDTH 8

#include <array>
#include <memory>
#include <new>

#include <pcre2.h>

#include "stoker/text/bad_text.h"
#include "stoker/text/pattern.h"
#include "stoker/text/regex_syntax.h"

namespace stoker::text {
namespace {

/// What one search may spend. They are set here because PCRE2's defaults depend on its build.
constexpr uint32_t kRegexSteps = 10'000'000;
constexpr uint32_t kRegexHeapKibibytes = 64 << 10;

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Each search takes these from its thread.
struct RegexScratch {
  RegexScratch() {
    if (!match || !limits) throw std::bad_alloc();
    pcre2_set_match_limit(limits.get(), kRegexSteps);
    pcre2_set_heap_limit(limits.get(), kRegexHeapKibibytes);
  }

  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

std::shared_ptr<const pcre2_code> compile_regex(std::string_view expression) {
  const std::string translated = to_pcre_syntax(expression);
  int error = 0;
  PCRE2_SIZE where = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), PCRE2_UTF,
                    &error, &where, nullptr),
      pcre2_code_free);
  if (!code) throw ModelError("{}", pcre_message(error));
  uint32_t may_be_empty = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &may_be_empty);
  if (may_be_empty != 0) throw ModelError("a match that may be empty is not supported");
  // Where this fails, as it does without executable memory, PCRE2 interprets the expression.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
  return code;
}

Pattern::Match find_regex(const pcre2_code& code, std::string_view text, size_t at, bool partial) {
  thread_local const RegexScratch kScratch;
  const auto search = [&](uint32_t options) {
    return pcre2_match(&code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                       options | PCRE2_NO_UTF_CHECK | (partial ? PCRE2_PARTIAL_HARD : 0),
                       kScratch.match.get(), kScratch.limits.get());
  };
  int result = search(0);
  // Compiled code has 32 KiB to backtrack in. The interpreter has the heap.
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(PCRE2_NO_JIT);
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(kScratch.match.get());
  if (result >= 0) return {found[0], found[1]};
  if (result == PCRE2_ERROR_PARTIAL) return {found[0], found[0]};
  if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
  if (result == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
  throw BadText("the tokenizer's regular expression gave up on the text: {}", pcre_message(result));
}

}  // namespace

Pattern regex_pattern(const std::string& expression) try {
  return {"regex " + expression,
          [code = compile_regex(expression)](std::string_view text, size_t at, bool partial) {
            return find_regex(*code, text, at, partial);
          }};
} catch (const ModelError& error) {
  throw ModelError("in the regular expression '{}', {}", expression, error.what());
}

}  // namespace stoker::text
