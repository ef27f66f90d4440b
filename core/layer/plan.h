// A Plan says how one Problem is computed on one instruction set. It reproduces the build.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/layer/problem.h"

namespace convc {

// The types in which products are formed and summed.
enum class Arithmetic : std::uint8_t {
  F32,
  F16,   // partial sums move to F32 every `sum_interval` terms
  S16,   // 8-bit values less their zero points, summed in int32
  U8S8,  // unsigned input bytes times signed weight bytes, summed in int32
  S8S8,
  ScaledS16,  // floats as int16, with a scale for each side of each partial sum; see scaling.h
  // These are for tensor cores, and sum in F32.
  F16F32,  // F16 operands
  TF32,    // operands are rounded to 11 significant bits
  BF16x3,  // each operand is the sum of two BF16 parts, and the smallest of four products is left
           // out
  TF32x3,  // the same with two TF32 parts, which is about as exact as F32
};

// Whatever changes the packed bytes or the rounding.
//
// Every algorithm ends in a matrix product whose columns are output channels. Columns are packed
// in panels of `vectors` vectors, and each vector holds `lanes` columns of `parts` partial sums.
struct Format {
  Algorithm algorithm = Algorithm::Direct;
  Arithmetic arithmetic = Arithmetic::F32;
  int lanes = 1;
  int vectors = 1;
  int parts = 1;  // above 1, input channels fill the lanes that few output channels would waste
  int dot = 1;    // input channels that one instruction sums into a lane
  int sum_interval = 0;        // terms per partial sum; 0 keeps one running sum
  bool across_groups = false;  // lanes come from different groups, as in depthwise layers
  bool fold_phases = false;    // a transposed layer's phases share panels and one input window
  bool flat_pixels = false;    // direct: one index runs over every pixel of the batch
  // Winograd's F(tile, taps) per axis. Longer kernels are split into pieces of `taps`.
  int tile_height = 1;
  int tile_width = 1;
  int taps_height = 1;
  int taps_width = 1;
  // Winograd: the packed weights are the taps, and every run transforms them. That takes less time
  // than fetching transformed weights does, where there are many of those and few tiles.
  bool packs_taps = false;
  // Direct: inputs that are zero are not multiplied, except by a panel with a weight that is
  // not finite.
  bool skips_zeros = false;
  // The weights lie as tensor cores read them; see generators/conv/matrix_tile.h.
  bool matrix_tile = false;
  // Every sum has one order, whatever the knobs, the panels and the instructions are.
  bool fixed_rounding = false;

  [[nodiscard]] int panel_width() const { return lanes * vectors; }
};

// Speed only. Each schedule declares its own knobs.
struct Knobs : std::map<std::string, int, std::less<>> {
  using map::map;
  // Cost models call this millions of times, so it makes no string.
  [[nodiscard]] int at(std::string_view name) const;
};

struct Plan {
  std::string schedule;
  Format format;
  Knobs knobs;
};

// What a layer's speed depends on besides the layer.
struct Surroundings {
  double other_bytes = 0;     // that pass through the caches between two of its runs
  int threads = 0;            // 0 means a few
  int side_tensors = 0;       // of the output's size, which the epilogue reads
  int finish_operations = 0;  // that the epilogue applies to each vector
  // Where it runs on bands of rows: how many there are, and whether its input and its output stay
  // in the cache between it and its neighbours.
  int bands = 1;
  bool input_is_near = false, output_is_near = false;
};

// Format fields and knobs by name, as in `--set name=value`, manifests and tuning files.
using Settings = std::map<std::string, std::string>;

Settings to_settings(const Format& format);
Settings to_settings(const Plan& plan);
// Names that are not Format fields become knobs. Throws InputError on a malformed value.
Plan plan_from_settings(const std::string& schedule, const Settings& settings);

// "name=value" for each setting, separated by spaces.
std::string to_text(const Settings& settings);

// "direct" or "winograd".
std::string algorithm_name(const Format& format);

// The precision as built: `fast` and `tf32` only where such arithmetic is used.
inline Precision precision_of(const Format& format) {
  if (format.arithmetic == Arithmetic::TF32) return Precision::Tf32;
  const bool is_fast =
      format.arithmetic == Arithmetic::F16 || format.arithmetic == Arithmetic::ScaledS16;
  return is_fast ? Precision::Fast : Precision::Accurate;
}

}  // namespace convc
