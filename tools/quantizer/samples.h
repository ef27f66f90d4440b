// The user's folder of real inputs.
#pragma once

#include "tools/quantizer/compiled.h"

namespace convc::quantizer {

struct Sample {
  std::string file;
  Arrays inputs;
  bool is_held_back = false;  // from calibration, to check the budget
  Arrays expected{};          // the float model's outputs
};

// The arrays and pictures in it and below it, by name. Throws InputError if it has none.
std::vector<std::filesystem::path> sample_files(const std::filesystem::path& folder);

// Of very many files, an even spread. Throws InputError, naming the file, for one that the model
// cannot take, and naming `model_file` for a model that convc refuses.
std::vector<Sample> read_samples(const std::vector<std::filesystem::path>& files,
                                 const SourceModel& model, const std::string& model_file,
                                 const Workshop& workshop);

}  // namespace convc::quantizer
