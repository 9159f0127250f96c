#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace stoker {

/// A value in one of a model's JSON files, which knows where it came from: reading it as the wrong
/// type throws a ModelError that names the file and the key. A missing key and a null are both
/// absent, and so is everything inside an absent value.
class JsonValue {
 public:
  /// An absent value.
  JsonValue() = default;

  static JsonValue read(const std::filesystem::path& file);

  /// `origin` stands for the file in messages.
  static JsonValue parse(std::string_view text, const std::string& origin);

  explicit operator bool() const;
  bool is_stated() const { return node_ != nullptr; }  ///< True for a null too.
  bool is_string() const;
  bool is_number() const;

  /// False for what Python takes as false: absent, `false`, zero, and anything empty.
  bool is_set() const;

  JsonValue operator[](std::string_view key) const;
  std::vector<std::pair<std::string, JsonValue>> members() const;
  std::vector<JsonValue> elements() const;

  bool as_bool() const;
  double as_number() const;
  std::string as_string() const;
  int64_t as_integer(int64_t least = 0, int64_t most = std::numeric_limits<int64_t>::max()) const;

  /// A width, a length or a count: from 1 to 2^24.
  int as_size() const;

  bool bool_or(bool otherwise) const { return *this ? as_bool() : otherwise; }
  int size_or(int otherwise) const { return *this ? as_size() : otherwise; }
  std::string string_or(std::string_view otherwise) const;

  /// Throws "<file>: <key> <complaint>".
  [[noreturn]] void fail(std::string_view complaint) const;

  /// Throws "<file>: <key> <value> is not supported", with `advice` if there is any.
  [[noreturn]] void refuse(std::string_view advice = {}) const;

  /// Refuses any string but `only`. An absent value passes.
  void refuse_unless(std::string_view only) const;

  const std::string& origin() const { return origin_; }

 private:
  JsonValue(std::shared_ptr<const nlohmann::json> node, std::string origin, std::string key);

  JsonValue child(const nlohmann::json* node, std::string_view key) const;
  std::string describe() const;
  void expect(bool holds, std::string_view kind) const;

  std::shared_ptr<const nlohmann::json> node_;  ///< Shares ownership of the whole document.
  std::string origin_;
  std::string key_;  ///< The way from the root: "prompts.query", "[2].type".
};

}  // namespace stoker
