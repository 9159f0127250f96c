#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/model/chat_format.h"
#include "stoker/model/model_files.h"

namespace stoker {

/// Messages in which `placeholder(n)` stands for each of `contents` varying texts.
struct Conversation {
  struct Message {
    std::string role;
    std::string content;
  };

  std::vector<Message> messages;
  int contents = 1;
  bool add_generation_prompt = true;
  std::optional<bool> enable_thinking = false;
  bool is_structured = false;  ///< Whether each content is given as a list of typed parts.

  static std::string placeholder(int content);
};

/// The Jinja template that a model's folder has for conversations.
class ChatTemplate {
 public:
  /// Nothing if the folder has none. `special_tokens` are by the names of their variables. Throws
  /// ModelError if there is one, and `render` is empty.
  static std::optional<ChatTemplate> read(ModelFiles& files, const std::filesystem::path& folder,
                                          const std::map<std::string, std::string>& special_tokens,
                                          const RenderTemplate& render);

  /// Whether it renders the conversation without an error, and the result has `text`.
  bool shows(const Conversation& conversation, const std::string& text) const;

  /// Throws ModelError if it fails, or does anything to a varying text but trim it.
  ChatFormat format(const Conversation& conversation) const;

  const std::string& source() const { return source_; }

 private:
  std::string render(const Conversation& conversation) const;
  std::optional<std::string> try_render(const Conversation& conversation) const;
  void find_trimming(const Conversation& conversation, const std::string& rendered,
                     ChatFormat::Slot& slot) const;

  std::string source_;
  std::string origin_;
  std::map<std::string, std::string> special_tokens_;
  RenderTemplate render_;
};

}  // namespace stoker
