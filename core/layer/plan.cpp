#include "core/layer/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <type_traits>

#include "core/support/error.h"

namespace convc {
namespace {

// Stored plans use these names, and a field that is absent keeps its default.
template <typename FormatType, typename Visitor>
void for_each_field(FormatType& format, Visitor visit) {
  visit("algorithm", format.algorithm);
  visit("arithmetic", format.arithmetic);
  visit("lanes", format.lanes);
  visit("vectors", format.vectors);
  visit("parts", format.parts);
  visit("dot", format.dot);
  visit("sum_interval", format.sum_interval);
  visit("across_groups", format.across_groups);
  visit("fold_phases", format.fold_phases);
  visit("flat_pixels", format.flat_pixels);
  visit("tile_height", format.tile_height);
  visit("tile_width", format.tile_width);
  visit("taps_height", format.taps_height);
  visit("taps_width", format.taps_width);
  visit("packs_taps", format.packs_taps);
  visit("skips_zeros", format.skips_zeros);
  visit("matrix_tile", format.matrix_tile);
  visit("fixed_rounding", format.fixed_rounding);
}

std::vector<std::string> spellings(Algorithm /*unused*/) {
  return {"auto", "direct", "winograd"};
}
std::vector<std::string> spellings(Arithmetic /*unused*/) {
  return {"f32", "f16", "s16", "u8s8", "s8s8", "scaled_s16", "f16f32", "tf32", "bf16x3", "tf32x3"};
}
std::vector<std::string> spellings(bool /*unused*/) {
  return {"0", "1"};
}

template <typename T>
std::string print(T value) {
  if constexpr (std::is_same_v<T, int>) {
    return std::to_string(value);
  } else {
    return spellings(value)[static_cast<int>(value)];
  }
}

template <typename T>
void parse(const std::string& name, const std::string& text, T& value) {
  if constexpr (std::is_same_v<T, int>) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      throw InputError(fmt::format("{}={}: expected a whole number", name, text));
    }
  } else {
    const std::vector<std::string> legal = spellings(value);
    const auto found = std::find(legal.begin(), legal.end(), text);
    if (found == legal.end()) {
      throw InputError(fmt::format("{}={}: expected {}", name, text, fmt::join(legal, ", ")));
    }
    value = static_cast<T>(found - legal.begin());
  }
}

}  // namespace

[[gnu::flatten]] int Knobs::at(std::string_view name) const {
  const auto found = find(name);
  if (found == end()) throw std::out_of_range("there is no knob " + std::string(name));
  return found->second;
}

Settings to_settings(const Format& format) {
  Settings settings;
  for_each_field(format, [&](const char* name, auto value) { settings[name] = print(value); });
  return settings;
}

Settings to_settings(const Plan& plan) {
  Settings settings = to_settings(plan.format);
  for (const auto& [name, value] : plan.knobs) settings[name] = print(value);
  return settings;
}

Plan plan_from_settings(const std::string& schedule, const Settings& settings) {
  Plan plan{schedule, {}, {}};
  Settings rest = settings;
  for_each_field(plan.format, [&](const char* name, auto& value) {
    if (const auto entry = rest.extract(name)) parse(name, entry.mapped(), value);
  });
  for (const auto& [name, text] : rest) parse(name, text, plan.knobs[name]);
  return plan;
}

std::string to_text(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

std::string algorithm_name(const Format& format) {
  return print(format.algorithm);
}

}  // namespace convc
