// Turns a float model into the fastest mixture of 8-bit and float layers that keeps a budget.
#pragma once

#include "tools/quantizer/samples.h"

namespace convc::quantizer {

struct LayerReport {
  std::string name, op;
  bool multiplies_bytes = false;
  DType weights = DType::F32;
  bool is_equalised = false;
  // The worst output's distance with only this layer's input, or only its weights, in 8 bits.
  double input_harm = 0, weights_harm = 0;
  double float_seconds = 0, byte_seconds = 0;  // estimated
};

struct Result {
  SourceModel model;
  std::vector<LayerReport> layers{};
  // Of the model itself, compiled. The second is empty if there was only one sample.
  Errors on_calibration{}, on_held_back{};
  std::size_t calibration_samples = 0, held_back_samples = 0;
  double float_seconds = 0, seconds = 0;  // estimated
  bool any_layer_gains = false;           // in 8 bits, whatever its harm
  bool any_layer_fits = false;            // the budget, whatever its time
};

struct Job {
  std::string model_file;
  std::vector<std::filesystem::path> sample_files;
  double budget = 0;
  Target target;
};

// Throws InputError, naming the file at fault.
Result quantize_model(const SourceModel& model, const Job& job, Workshop workshop);

}  // namespace convc::quantizer
