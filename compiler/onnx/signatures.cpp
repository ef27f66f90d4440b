#include "compiler/onnx/signatures.h"

#include <algorithm>
#include <climits>
#include <map>
#include <regex>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"

namespace convc {
namespace {

using Proto = onnx::AttributeProto;

constexpr int kMany = INT_MAX;

struct Row {
  const char* operators;
  int least_inputs, most_inputs;
  // Each is name:type. It may end in <7 or >10, for the opsets that have it.
  const char* attributes;
};

constexpr Row kRows[] = {
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor", 2, 2, "axis:int<7 broadcast:int<7"},
    {"Expand GreaterOrEqual LessOrEqual MatMul PRelu Tile", 2, 2, ""},
    {"Max Mean Min Sum", 1, kMany, ""},
    {"Where", 3, 3, ""},
    {"Mod", 2, 2, "fmod:int"},
    {"Cast", 1, 1, "to:int saturate:int>18 round_mode:string>23"},
    {"CastLike", 2, 2, "saturate:int>18 round_mode:string>23"},
    {"Clip", 1, 3, "min:float<11 max:float<11"},
    {"Celu Elu LeakyRelu Swish", 1, 1, "alpha:float"},
    {"Selu", 1, 1, "alpha:float gamma:float"},
    {"HardSigmoid", 1, 1, "alpha:float beta:float"},
    {"Gelu", 1, 1, "approximate:string"},
    {"Flatten Hardmax LogSoftmax Softmax", 1, 1, "axis:int"},
    {"Conv", 2, 3,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints dilations:ints group:int"},
    {"ConvInteger", 2, 4,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints dilations:ints group:int"},
    {"QLinearConv", 8, 9,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints dilations:ints group:int"},
    {"ConvTranspose", 2, 3,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints dilations:ints group:int "
     "output_padding:ints output_shape:ints"},
    {"Gemm", 2, 3, "alpha:float beta:float transA:int transB:int broadcast:int<7"},
    {"MatMulInteger", 2, 4, ""},
    {"QLinearMatMul", 8, 8, ""},
    {"AveragePool", 1, 1,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints count_include_pad:int>6 "
     "ceil_mode:int>9 dilations:ints>18"},
    {"MaxPool", 1, 1,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints storage_order:int>7 ceil_mode:int>9 "
     "dilations:ints>9"},
    {"GlobalLpPool", 1, 1, "p:int"},
    {"ArgMax ArgMin", 1, 1, "axis:int keepdims:int select_last_index:int>11"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     1, 2, "axes:ints<18 keepdims:int noop_with_empty_axes:int>17"},
    {"ReduceSum", 1, 2, "axes:ints<13 keepdims:int noop_with_empty_axes:int>12"},
    {"BatchNormalization", 5, 5,
     "epsilon:float momentum:float is_test:int<7 spatial:int<9 training_mode:int>13"},
    {"GroupNormalization", 3, 3, "epsilon:float num_groups:int stash_type:int>20"},
    {"InstanceNormalization", 3, 3, "epsilon:float"},
    {"LayerNormalization", 2, 3, "axis:int epsilon:float stash_type:int"},
    {"LpNormalization", 1, 1, "axis:int p:int"},
    {"LRN", 1, 1, "alpha:float beta:float bias:float size:int"},
    {"Concat", 1, kMany, "axis:int"},
    {"DepthToSpace", 1, 1, "blocksize:int mode:string>10"},
    {"SpaceToDepth", 1, 1, "blocksize:int mode:string>27"},
    {"Dropout", 1, 3, "is_test:int<7 ratio:float<12 seed:int>11"},
    {"Gather", 2, 2, "axis:int"},
    {"Pad", 1, 4, "mode:string pads:ints<11 value:float<11"},
    {"Resize", 1, 4,
     "mode:string coordinate_transformation_mode:string>10 cubic_coeff_a:float>10 "
     "exclude_outside:int>10 extrapolation_value:float>10 nearest_mode:string>10 antialias:int>17 "
     "axes:ints>17 keep_aspect_ratio_policy:string>17"},
    {"Upsample", 1, 2, "mode:string scales:floats<9"},
    {"Slice", 1, 5, "axes:ints<10 ends:ints<10 starts:ints<10"},
    {"Split", 1, 2, "axis:int split:ints<13 num_outputs:int>17"},
    {"Transpose", 1, 1, "perm:ints"},
    {"Constant", 0, 0,
     "value:tensor sparse_value:sparse_tensor>10 value_float:float>11 value_floats:floats>11 "
     "value_int:int>11 value_ints:ints>11 value_string:string>11 value_strings:strings>11"},
    {"ConstantOfShape", 1, 1, "value:tensor"},
    {"Range", 3, 3, "stash_type:int>26"},
    {"Reshape", 1, 2, "shape:ints<5 allowzero:int>13"},
    {"Shape", 1, 1, "start:int>14 end:int>14"},
    {"Squeeze Unsqueeze", 1, 2, "axes:ints<13"},
    {"DequantizeLinear", 2, 3, "axis:int>12 block_size:int>20 output_dtype:int>22"},
    {"QuantizeLinear", 2, 3,
     "axis:int>12 saturate:int>18 block_size:int>20 output_dtype:int>20 precision:int>22"},
    {"com.microsoft.DequantizeLinear com.microsoft.QuantizeLinear", 2, 3, "axis:int"},
    {"com.microsoft.QGemm", 6, 9, "alpha:float transA:int transB:int"},
    {"com.microsoft.QLinearAdd com.microsoft.QLinearMul", 7, 8, ""},
    {"com.microsoft.QLinearAveragePool", 4, 5,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints ceil_mode:int channels_last:int "
     "count_include_pad:int"},
    {"com.microsoft.QLinearConcat", 3, kMany, "axis:int"},
    {"com.microsoft.QLinearGlobalAveragePool", 4, 5, "channels_last:int"},
    {"com.microsoft.QLinearLeakyRelu", 4, 5, "alpha:float"},
    {"com.microsoft.QLinearSigmoid", 4, 5, ""},
    {"com.microsoft.QLinearSoftmax", 4, 5, "axis:int opset:int"},
    {"com.microsoft.QLinearWhere", 9, 9, ""},
};

struct Attribute {
  Proto::AttributeType type = Proto::UNDEFINED;
  int first_opset = 0, last_opset = INT_MAX;
};

struct Signature {
  int least_inputs = 1, most_inputs = 1;
  std::map<std::string, Attribute> attributes;
};

std::vector<std::smatch> matches(const std::string& text, const std::regex& pattern) {
  return {std::sregex_iterator(text.begin(), text.end(), pattern), std::sregex_iterator()};
}

Signature signature_of(const std::string& name) {
  static const auto table = [] {
    const std::regex word(R"(\S+)"), attribute(R"((\w+):([a-z_]+)([<>]?)(\d*))");
    std::map<std::string, Signature> all;
    for (const Row& row : kRows) {
      const std::string operators = row.operators, attributes = row.attributes;
      Signature signature{row.least_inputs, row.most_inputs, {}};
      for (const std::smatch& part : matches(attributes, attribute)) {
        Attribute& entry = signature.attributes[part[1]];
        std::string type = part[2];
        for (char& c : type) c = static_cast<char>(std::toupper(c));
        Proto::AttributeType_Parse(type, &entry.type);
        if (part[3] == ">") entry.first_opset = std::stoi(part[4]) + 1;
        if (part[3] == "<") entry.last_opset = std::stoi(part[4]) - 1;
      }
      for (const std::smatch& each : matches(operators, word)) all[each.str()] = signature;
    }
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? Signature() : found->second;
}

// The earliest files give no types.
Proto::AttributeType type_of(const Proto& given) {
  if (given.type() != Proto::UNDEFINED) return given.type();
  if (given.has_f() || given.has_i()) return given.has_f() ? Proto::FLOAT : Proto::INT;
  if (given.has_s() || given.has_t()) return given.has_s() ? Proto::STRING : Proto::TENSOR;
  return given.floats().empty() ? Proto::INTS : Proto::FLOATS;
}

void check_attribute(const Proto& given, const Signature& signature, int opset) {
  const auto applies = [&](const Attribute& entry) {
    return opset >= entry.first_opset && opset <= entry.last_opset;
  };
  const auto found = signature.attributes.find(given.name());
  if (found == signature.attributes.end() || !applies(found->second)) {
    std::vector<std::string> names;
    for (const auto& [name, entry] : signature.attributes) {
      if (applies(entry)) names.push_back(name);
    }
    throw InputError(
        fmt::format("the operator has no attribute {:?}{}; it has {}", given.name(),
                    found == signature.attributes.end() ? "" : fmt::format(" in opset {}", opset),
                    names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "))));
  }
  if (type_of(given) == found->second.type) return;
  throw InputError(fmt::format("its attribute {} has the type {}, but must be {}", given.name(),
                               Proto::AttributeType_Name(type_of(given)),
                               Proto::AttributeType_Name(found->second.type)));
}

}  // namespace

void check_opset(const std::string& domain, std::int64_t version) {
  const bool is_standard = domain.empty() || domain == "ai.onnx";
  const int newest = is_standard ? kNewestOpset : kNewestMicrosoftOpset;
  if (version <= newest || (!is_standard && domain != "com.microsoft")) return;
  throw InputError(fmt::format("it uses opset {}{}, and the newest that convc knows is {}", version,
                               is_standard ? "" : " of " + domain, newest));
}

std::string operator_name(const Node& node) {
  return is_op(&node, node.op_type()) ? node.op_type() : node.domain() + "." + node.op_type();
}

void check_signature(const Node& node, int opset) {
  constexpr int kFirstWithoutHints = 6;
  const Signature signature = signature_of(operator_name(node));
  int inputs = node.input_size();
  while (inputs > signature.least_inputs && node.input(inputs - 1).empty()) --inputs;
  if (inputs < signature.least_inputs || inputs > signature.most_inputs) {
    const bool has_few = inputs < signature.least_inputs;
    throw InputError(fmt::format("it has {} input{}, but the operator takes at {} {}", inputs,
                                 inputs == 1 ? "" : "s", has_few ? "least" : "most",
                                 has_few ? signature.least_inputs : signature.most_inputs));
  }
  std::set<std::string> seen;
  for (const Proto& given : node.attribute()) {
    // ONNX leaves names that begin with two underscores to the tools that write them.
    if (given.name().rfind("__", 0) == 0 ||
        (given.name() == "consumed_inputs" && opset < kFirstWithoutHints))
      continue;
    if (!seen.insert(given.name()).second)
      throw InputError(fmt::format("it has the attribute {:?} twice", given.name()));
    check_attribute(given, signature, opset);
  }
}

}  // namespace convc
