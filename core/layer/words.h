// How a spec spells each choice. The reader and the writer share these tables.
#pragma once

#include <limits>
#include <string_view>

#include "core/layer/problem.h"
#include "core/support/json_field.h"

namespace convc {

inline const Words<Op> kOps = {{"conv", Op::Conv}, {"conv_transpose", Op::ConvTranspose}};

inline const Words<DType> kDTypes = {{"f32", DType::F32},
                                     {"f16", DType::F16},
                                     {"u8", DType::U8},
                                     {"s8", DType::S8},
                                     {"float32", DType::F32},
                                     {"fp32", DType::F32},
                                     {"float16", DType::F16},
                                     {"fp16", DType::F16},
                                     {"half", DType::F16},
                                     {"uint8", DType::U8},
                                     {"int8", DType::S8},
                                     {"qasymm8", DType::U8},
                                     {"qasymm8_signed", DType::S8}};

inline const Words<Layout> kLayouts = {{"nhwc", Layout::NHWC}, {"nchw", Layout::NCHW}};

inline const Words<WeightsLayout> kWeightsLayouts = {{"ohwi", WeightsLayout::OHWI},
                                                     {"oihw", WeightsLayout::OIHW},
                                                     {"hwio", WeightsLayout::HWIO},
                                                     {"iohw", WeightsLayout::IOHW}};

inline const Words<Padding> kPaddings = {
    {"valid", Padding::Explicit}, {"same", Padding::Same}, {"same_lower", Padding::SameLower}};

inline const Words<Activation> kActivations = {
    {"none", {}},
    {"relu", {Activation::Kind::Clamp, 0, std::numeric_limits<float>::infinity()}},
    {"relu6", {Activation::Kind::Clamp, 0, 6}},
    {"silu", {Activation::Kind::Silu}},
    {"hardswish", {Activation::Kind::Hardswish}},
    {"tanh", {Activation::Kind::Tanh}}};

inline const Words<Algorithm> kAlgorithms = {
    {"auto", Algorithm::Auto}, {"direct", Algorithm::Direct}, {"winograd", Algorithm::Winograd}};

inline const Words<Precision> kPrecisions = {
    {"accurate", Precision::Accurate}, {"fast", Precision::Fast}, {"tf32", Precision::Tf32}};

inline const Words<Rounding> kRoundings = {{"nearest_even", Rounding::NearestEven},
                                           {"fixed_point", Rounding::FixedPoint},
                                           {"tflite", Rounding::Tflite}};

template <typename T>
std::string_view word_for(const Words<T>& words, T meaning) {
  for (const auto& [word, value] : words) {
    if (value == meaning) return word;
  }
  return {};
}

}  // namespace convc
