#include "core/support/json_field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/support/error.h"

namespace convc {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kDeepestNesting = 32;

std::string shortened(std::string text, std::size_t limit = 80) {
  if (text.size() <= limit) return text;
  while (limit > 0 && (text[limit] & 0xc0) == 0x80) --limit;  // keep UTF-8 characters whole
  return text.replace(limit, std::string::npos, "...");
}

std::string shown(const Json& value) {
  return shortened(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

// Builds the document, and stops at the nesting limit. The values of a repeated key are kept in
// an entry that no JSON text can spell, so that the error can come where the kernel is known.
class Builder : public nlohmann::json_sax<Json> {
 public:
  static constexpr const char* kRepeated = "\xff";

  Builder(std::string_view text, std::string_view place, Json& root)
      : text_(text), place_(place), slot_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    Json& object = *open_.back();
    slot_ = object.contains(name) ? &object[kRepeated][name] : &object[name];
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view before = text_.substr(0, position - 1);
    if (before.substr(0, 3) == "\xef\xbb\xbf") before.remove_prefix(3);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto column =
        std::count_if(line.begin(), line.end(), [](char c) { return (c & 0xc0) != 0x80; });
    const std::string what = error.what();
    const std::size_t cause = what.find(error.id < 400 ? "syntax error" : "number overflow");
    throw InputError(fmt::format("{}: line {}, column {}: {}", place_,
                                 std::count(before.begin(), before.end(), '\n') + 1, column + 1,
                                 shortened(what.substr(cause < what.size() ? cause : 0), 200)));
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }
  bool open(Json container) {
    if (open_.size() == kDeepestNesting) {
      throw InputError(fmt::format("{}: nesting exceeds the limit of {}", place_, kDeepestNesting));
    }
    add(std::move(container));
    open_.push_back(slot_);
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  std::string_view place_;
  Json* slot_;
  std::vector<Json*> open_;
};

}  // namespace

Field Field::parse(std::string_view text, const std::string& place) {
  const auto root = std::make_shared<Json>();
  Builder builder(text, place, *root);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  Field field;
  field.value_ = root;
  return field.placed(place);
}

Field Field::placed(const std::string& place) const {
  Field field;
  field.value_ = value_;
  field.place_ = place;
  return field;
}

Field Field::child(const Json& value, std::string key) const {
  Field field = placed(place_);
  field.value_ = std::shared_ptr<const Json>(value_, &value);
  field.key_ = std::move(key);
  return field;
}

std::string Field::path_to(const std::string& key) const {
  const std::string quoted = shown(key);
  const std::string printable = quoted == '"' + key + '"' && !key.empty() ? key : quoted;
  return key_.empty() ? printable : key_ + "." + printable;
}

void Field::fail(std::string_view why) const {
  throw InputError(
      fmt::format("{}: {}{}{}: {}", place_, key_, key_.empty() ? "" : " = ", shown(*value_), why));
}

bool Field::is_null() const {
  return value_->is_null();
}
bool Field::is_text() const {
  return value_->is_string();
}
bool Field::is_list() const {
  return value_->is_array();
}
bool Field::is_object() const {
  return value_->is_object();
}

void Field::allow_keys(const std::vector<std::string_view>& keys) const {
  if (!is_object()) fail(fmt::format("expected an object; its keys are {}", fmt::join(keys, ", ")));
  if (value_->contains(Builder::kRepeated)) {
    const auto repeated = value_->at(Builder::kRepeated).begin();
    child(*repeated, path_to(repeated.key()))
        .fail("repeated key; it was already " + shown(value_->at(repeated.key())));
  }
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    if (std::find(keys.begin(), keys.end(), entry.key()) != keys.end()) continue;
    child(*entry, path_to(entry.key()))
        .fail(fmt::format("unknown key; the keys are {}", fmt::join(keys, ", ")));
  }
}

std::optional<Field> Field::find(const std::string& key) const {
  if (!is_object()) fail("expected an object");
  if (!value_->contains(key)) return std::nullopt;
  return child(value_->at(key), path_to(key));
}

Field Field::at(const std::string& key) const {
  if (const std::optional<Field> field = find(key)) return *field;
  throw InputError(fmt::format("{}: the required key {} is missing", place_, path_to(key)));
}

std::size_t Field::size() const {
  if (!is_list()) fail("expected a list");
  return value_->size();
}

Field Field::item(std::size_t index) const {
  return child(value_->at(index), fmt::format("{}[{}]", key_, index));
}

bool Field::boolean() const {
  if (!value_->is_boolean()) fail("expected true or false");
  return value_->get<bool>();
}

int Field::integer(int lowest, int highest) const {
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  if (number != std::floor(number) || number < lowest || number > highest) {
    fail(fmt::format("expected a whole number from {} to {}{}", lowest, highest,
                     highest == 0x7fffffff ? " (the limit of 2^31 - 1)" : ""));
  }
  return static_cast<int>(number);
}

float Field::real() const {
  const float number = value_->is_number() ? value_->get<float>() : std::nanf("");
  if (!std::isfinite(number)) fail("expected a number that is finite in float32");
  return number;
}

std::string Field::text() const {
  if (!is_text()) fail("expected a string");
  return value_->get<std::string>();
}

std::size_t Field::word_index(const std::vector<std::string_view>& spellings,
                              std::string_view others) const {
  std::string given = is_text() ? text() : "";
  for (char& c : given) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto found = std::find(spellings.begin(), spellings.end(), given);
  if (found == spellings.end()) {
    fail(fmt::format("expected one of {}{}{}", fmt::join(spellings, ", "),
                     others.empty() ? "" : ", ", others));
  }
  return found - spellings.begin();
}

}  // namespace convc
