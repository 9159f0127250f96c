#include "stoker/model/chat_template.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostTemplateBytes = 1 << 20;

/// Its source and its file, in transformers' order of precedence.
std::pair<std::string, std::string> find_chat_template(ModelFiles& files, const fs::path& folder) {
  if (const fs::path path = folder / "chat_template.jinja"; is_present(path)) {
    files.record(path);
    const StableFile file(path);
    if (file.bytes().size() > kMostTemplateBytes) {
      throw ModelError("{} is larger than the limit of 1 MiB", path.string());
    }
    std::string source(file.load(file.bytes()));
    if (!is_utf8(source)) throw ModelError("{} is not valid UTF-8", path.string());
    return {std::move(source), path.string()};
  }
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    const JsonValue saved = files.optional_json(folder / name)["chat_template"];
    if (!saved) continue;
    if (saved.is_string()) return {saved.as_string(), saved.origin()};
    for (const JsonValue& named : saved.elements()) {
      if (named["name"].as_string() == "default") {
        return {named["template"].as_string(), saved.origin()};
      }
    }
    saved.fail("has no template named default");
  }
  return {};
}

std::string with_content(std::string text, int content, std::string_view value) {
  const std::string placeholder = Conversation::placeholder(content);
  const size_t at = text.find(placeholder);
  return at == std::string::npos ? text : text.replace(at, placeholder.size(), value);
}

/// Some templates open the block whatever `enable_thinking` says.
void close_thinking(std::string& closing) {
  const size_t opened = closing.rfind("<think>");
  if (opened == std::string::npos || closing.find("</think>", opened) != std::string::npos) return;
  closing += closing.ends_with('\n') ? "\n</think>\n\n" : "\n\n</think>\n\n";
}

}  // namespace

std::string Conversation::placeholder(int content) {
  return fmt::format("StokerContent{}End", content);
}

std::optional<ChatTemplate> ChatTemplate::read(
    ModelFiles& files, const fs::path& folder,
    const std::map<std::string, std::string>& special_tokens, const RenderTemplate& render) {
  ChatTemplate chat;
  std::tie(chat.source_, chat.origin_) = find_chat_template(files, folder);
  if (chat.origin_.empty()) return std::nullopt;
  if (!render) {
    throw ModelError(
        "{}: a chat template needs Python; use the stoker command of the Python package",
        chat.origin_);
  }
  chat.special_tokens_ = special_tokens;
  chat.render_ = render;
  return chat;
}

std::string ChatTemplate::render(const Conversation& conversation) const {
  using nlohmann::json;
  json variables = special_tokens_;
  variables["tools"] = variables["documents"] = nullptr;
  variables["add_generation_prompt"] = conversation.add_generation_prompt;
  if (conversation.enable_thinking) variables["enable_thinking"] = *conversation.enable_thinking;
  for (const auto& [role, text] : conversation.messages) {
    const json parts = json::array({json{{"type", "text"}, {"text", text}}});
    variables["messages"].push_back(
        json{{"role", role}, {"content", conversation.is_structured ? parts : json(text)}});
  }
  try {
    return render_(source_, variables.dump());
  } catch (const ModelError& error) {
    throw ModelError("{}: the chat template cannot be rendered: {:.300}", origin_, error.what());
  }
}

std::optional<std::string> ChatTemplate::try_render(const Conversation& conversation) const {
  try {
    return render(conversation);
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

bool ChatTemplate::shows(const Conversation& conversation, const std::string& text) const {
  return try_render(conversation).value_or("").find(text) != std::string::npos;
}

/// The probe has what the usual filters would change, and is longer than they would keep.
void ChatTemplate::find_trimming(const Conversation& conversation, const std::string& rendered,
                                 ChatFormat::Slot& slot) const {
  const std::string space = " \n\t ";
  const std::string core =
      "Mixed \"Case\" & <b>'\u00E9'</b>, {x} \\  a\n\nb\r\n\tc " + std::string(100'000, 'd') + '.';
  Conversation probe = conversation;
  const std::string spaced = space + core + space;
  for (auto& [role, text] : probe.messages) text = with_content(text, slot.content, spaced);
  const std::string actual = render(probe);
  for (const bool start : {false, true}) {
    for (const bool end : {false, true}) {
      const std::string kept = fmt::format("{}{}{}", start ? "" : space, core, end ? "" : space);
      if (actual != with_content(rendered, slot.content, kept)) continue;
      slot.trims_start = start;
      slot.trims_end = end;
      return;
    }
  }
  throw ModelError("{}: the chat template rewrites the message, which is not supported", origin_);
}

ChatFormat ChatTemplate::format(const Conversation& conversation) const {
  const std::string rendered = render(conversation);
  std::vector<std::pair<size_t, int>> places;
  for (int content = 0; content < conversation.contents; ++content) {
    const std::string placeholder = Conversation::placeholder(content);
    const size_t at = rendered.find(placeholder);
    if (at == std::string::npos || at != rendered.rfind(placeholder)) {
      throw ModelError("{}: the chat template {} the message, which is not supported", origin_,
                       at == std::string::npos ? "drops or rewrites" : "repeats");
    }
    places.emplace_back(at, content);
  }
  std::ranges::sort(places);

  ChatFormat format{.slots = {}, .answer_gap = "", .source = source_};
  size_t done = 0;
  for (const auto& [at, content] : places) {
    format.slots.push_back({rendered.substr(done, at - done), content});
    find_trimming(conversation, rendered, format.slots.back());
    done = at + Conversation::placeholder(content).size();
  }
  format.closing = rendered.substr(done);
  if (!conversation.add_generation_prompt) return format;
  close_thinking(format.closing);

  // Mistral's templates put a space before the answer, which their generation prompt lacks.
  Conversation answered = conversation;
  answered.messages.push_back({"assistant", "Answer"});
  answered.add_generation_prompt = false;
  if (try_render(answered).value_or("").starts_with(rendered + " Answer")) format.answer_gap = " ";
  return format;
}

}  // namespace stoker
