// ONNX's stored tensors as Arrays.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <onnx/onnx_pb.h>

#include "core/layer/array.h"

namespace convc {

// The type that kernels have for this ONNX element type, if any.
std::optional<DType> kernel_dtype(int element_type);
int element_type_of(DType dtype);
std::string element_type_name(int element_type);

// The file that holds an external tensor's bytes. Throws InputError unless it exists, and lies in
// the folder of `model`.
std::filesystem::path external_file(const onnx::TensorProto& tensor,
                                    const std::filesystem::path& model);

// Doubles become F32 and int64 saturates to S32; there is no Array for the other foreign types.
// Throws InputError where the data does not match the sizes.
std::optional<Array> to_array(const onnx::TensorProto& tensor, const std::filesystem::path& model);

// The same for whole models, which also have S64, Bool and F64. These throw
// InputError for any other type.
DType model_dtype(int element_type);
Array to_model_array(const onnx::TensorProto& tensor, const std::filesystem::path& model);

// As a whole model computes with it: F16 and BF16 become F32, and integers of 4 or 16 bits S32.
Array to_computed_array(const onnx::TensorProto& tensor, const std::filesystem::path& model);

// The lowest and highest value of an ONNX type of integers that have up to 16 bits.
std::optional<std::pair<int, int>> range_of_narrow_integers(int element_type);

// What all of a model's sparse tensors may have once their zeros are filled in.
constexpr std::int64_t kMostSparseElements = std::int64_t{1} << 29;
// Takes its elements from `room`.
onnx::TensorProto dense_tensor(const onnx::SparseTensorProto& sparse,
                               const std::filesystem::path& model, std::int64_t& room);

// Reads a .npy file, or a .pb file that holds a TensorProto.
onnx::TensorProto read_tensor(const std::filesystem::path& path);

}  // namespace convc
