// What the commands work on: a whole model, or single layers from a spec or from a model.
#pragma once

#include "tools/cli/request.h"

namespace convc {

struct Subject {
  const char* refusal;  // of a flag that is only for this subject, given with the other
  // Writes the library and says so. Gives its name, and the files besides the request's that it
  // read.
  struct Compiled {
    std::string name;
    std::vector<std::filesystem::path> data_files;
  };
  Compiled (*compile)(const Request&);
  void (*run)(const Request&);
  void (*verify)(const Request&);
  void (*bench)(const Request&);
  void (*explain)(const Request&);
  // Its convolutions with the plans that tuning starts from.
  Library (*layers_to_tune)(const Request&);
  bool tunes_formats;
};

extern const Subject kWholeModel, kLayers;

const Subject& subject_of(const Request& request);

}  // namespace convc
