// The values that a user gives for a model's inputs, as numbers or in files.
#pragma once

#include "frontends/operators/source_model.h"

namespace convc {

// Empty unless the text is a number, `true` or `false`, and no file has that name. A size that is
// kRunTimeSize becomes 1. Throws InputError, beginning with `what`, if the sizes have other than
// one element or the type cannot hold the number.
std::optional<Array> array_of_number(const std::string& text, DType dtype,
                                     std::vector<std::int64_t> sizes, const std::string& what);

// Stores the values of ImportOptions::constants in the model. `read_pb` reads a .pb file.
void supply_constants(SourceModel& model, const std::map<std::string, std::string>& constants,
                      const std::function<StoredTensor(const std::filesystem::path&)>& read_pb);

// Such as "[1, 3, ?, ?]".
std::string sizes_text(const std::vector<std::int64_t>& sizes);

}  // namespace convc
