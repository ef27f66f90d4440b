// Tuning on a machine that convc cannot reach and that has neither Halide nor a compiler.
//
// A bundle is a folder: candidates linked into programs, the data to check them on, bundle.json
// with their settings, and the program `measure`, which writes times.txt.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "compiler/codegen/faces/layers.h"
#include "tools/tuner/tuner.h"

namespace convc {

// For each layer: its starting plan, its leaders so far, and `count` plans that the tuning file
// has not seen. `folder` must be absent or an earlier bundle, which is replaced.
void write_bundle(const Library& start, int count, const TuneOptions& options,
                  const std::filesystem::path& folder,
                  const std::function<void(const Problem&)>& on_layer);

// Adds the bundle's times for this layer to the tuning file. Throws InputError if it has none.
TuningRecord import_bundle(const Problem& problem, const std::filesystem::path& folder,
                           TuneOptions options);

}  // namespace convc
