// A value in a JSON file that knows where it is, so that every error names its place and value.
#pragma once

#include <cstddef>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convc {

// Lower-case words and their meanings. The first word for a meaning is the one that is written.
template <typename T>
using Words = std::vector<std::pair<std::string_view, T>>;

// Every accessor throws InputError on a value of another kind.
class Field {
 public:
  // Allows comments. Refuses repeated keys and deep nesting. Errors begin with `place`.
  static Field parse(std::string_view text, const std::string& place);

  // The same value as a new root, whose errors begin with `place`.
  [[nodiscard]] Field placed(const std::string& place) const;
  [[noreturn]] void fail(std::string_view why) const;

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_object() const;

  void allow_keys(const std::vector<std::string_view>& keys) const;
  [[nodiscard]] std::optional<Field> find(const std::string& key) const;
  [[nodiscard]] Field at(const std::string& key) const;

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Field item(std::size_t index) const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int integer(int lowest, int highest = 0x7fffffff) const;
  [[nodiscard]] float real() const;  // finite
  [[nodiscard]] std::string text() const;

  // Without regard to case. `others` describes the forms that are not words, for the error.
  template <typename T>
  [[nodiscard]] T word(const Words<T>& words, std::string_view others = {}) const {
    std::vector<std::string_view> spellings;
    for (const auto& entry : words) spellings.push_back(entry.first);
    return words[word_index(spellings, others)].second;
  }

 private:
  [[nodiscard]] Field child(const nlohmann::json& value, std::string key) const;
  [[nodiscard]] std::string path_to(const std::string& key) const;
  [[nodiscard]] std::size_t word_index(const std::vector<std::string_view>& spellings,
                                       std::string_view others) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string place_;
  std::string key_;  // from the root, such as quantization.input.scale
};

}  // namespace convc
