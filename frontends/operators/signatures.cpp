#include "frontends/operators/signatures.h"

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"

namespace convc {
namespace {

constexpr std::size_t kMany = SIZE_MAX;

struct Row {
  const char* operators;
  std::size_t least_inputs, most_inputs;
  // Each is name:type. It may end in <7 or >10, for the opsets that have it.
  const char* attributes;
};

constexpr Row kSignatures[] = {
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
    {"BitwiseAnd BitwiseOr BitwiseXor SequenceAt", 2, 2, ""},
    {"BitShift", 2, 2, "direction:string"},
    {"IsInf", 1, 1, "detect_negative:int detect_positive:int"},
    {"Shrink", 1, 1, "bias:float lambd:float"},
    {"ThresholdedRelu", 1, 1, "alpha:float"},
    {"GeGLU", 2, 2, "approximate:string"},
    {"SwiGLU", 2, 2, "alpha:float"},
    {"MeanVarianceNormalization", 1, 1, "axes:ints epsilon:float>28"},
    {"RMSNormalization", 2, 2, "axis:int epsilon:float stash_type:int"},
    {"Bernoulli", 1, 1, "dtype:int seed:float"},
    {"Multinomial", 1, 1, "dtype:int sample_size:int seed:float"},
    {"RandomNormal", 0, 0, "dtype:int mean:float scale:float seed:float shape:ints"},
    {"RandomNormalLike", 1, 1, "dtype:int mean:float scale:float seed:float"},
    {"RandomUniform", 0, 0, "dtype:int high:float low:float seed:float shape:ints"},
    {"RandomUniformLike", 1, 1, "dtype:int high:float low:float seed:float"},
    {"Compress GatherElements", 2, 2, "axis:int"},
    {"GatherND", 2, 2, "batch_dims:int>11"},
    {"Scatter OneHot", 3, 3, "axis:int"},
    {"ScatterElements", 3, 3, "axis:int reduction:string>15"},
    {"ScatterND", 3, 3, "reduction:string>15"},
    {"Trilu", 1, 2, "upper:int"},
    {"EyeLike", 1, 1, "dtype:int k:int"},
    {"CumProd CumSum", 2, 2, "exclusive:int reverse:int"},
    {"ReverseSequence", 2, 2, "batch_axis:int time_axis:int"},
    {"Einsum", 1, kMany, "equation:string"},
    {"TopK", 1, 2, "axis:int k:int<10 largest:int>10 sorted:int>10"},
    {"NonMaxSuppression", 2, 5, "center_point_box:int"},
    {"AffineGrid", 2, 2, "align_corners:int"},
    {"GridSample", 2, 2, "align_corners:int mode:string padding_mode:string"},
    {"RoiAlign", 3, 3,
     "coordinate_transformation_mode:string>15 mode:string output_height:int output_width:int "
     "sampling_ratio:int spatial_scale:float"},
    {"DeformConv", 3, 5,
     "kernel_shape:ints pads:ints strides:ints dilations:ints group:int offset_group:int"},
    {"CausalConvWithState", 2, 4, "activation:string dilation:int>28"},
    {"Col2Im", 3, 3, "pads:ints strides:ints dilations:ints"},
    {"MaxUnpool", 2, 3, "kernel_shape:ints pads:ints strides:ints"},
    {"LpPool", 1, 1,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints p:int ceil_mode:int>17 "
     "dilations:ints>17"},
    {"BlackmanWindow HannWindow", 1, 1, "output_datatype:int periodic:int"},
    {"HammingWindow", 1, 1, "output_datatype:int periodic:int alpha:float>28 beta:float>28"},
    {"MelWeightMatrix", 5, 5, "output_datatype:int"},
    {"DFT", 1, 3, "axis:int<20 inverse:int onesided:int"},
    {"STFT", 2, 4, "onesided:int"},
    {"Attention", 3, 7,
     "is_causal:int kv_num_heads:int q_num_heads:int qk_matmul_output_mode:int scale:float "
     "softcap:float "
     "softmax_precision:int left_window_size:int>24 right_window_size:int>24"},
    {"RotaryEmbedding", 3, 4, "interleaved:int num_heads:int rotary_embedding_dim:int"},
    {"RNN", 3, 6,
     "activations:strings activation_alpha:floats activation_beta:floats clip:float "
     "direction:string hidden_size:int layout:int>13"},
    {"GRU", 3, 6,
     "activations:strings activation_alpha:floats activation_beta:floats clip:float "
     "direction:string hidden_size:int layout:int>13 linear_before_reset:int"},
    {"LSTM", 3, 8,
     "activations:strings activation_alpha:floats activation_beta:floats clip:float "
     "direction:string hidden_size:int layout:int>13 input_forget:int"},
    {"If", 1, 1, "else_branch:graph then_branch:graph"},
    {"Loop", 0, kMany, "body:graph"},
    {"Scan", 1, kMany,
     "body:graph num_scan_inputs:int directions:ints<9 scan_input_axes:ints>8 "
     "scan_input_directions:ints>8 scan_output_axes:ints>8 scan_output_directions:ints>8"},
    {"SequenceEmpty", 0, 0, "dtype:int"},
    {"SequenceConstruct", 1, kMany, ""},
    {"SequenceErase", 1, 2, ""},
    {"SequenceInsert", 2, 3, ""},
    {"SequenceMap", 1, kMany, "body:graph"},
    {"SplitToSequence", 1, 2, "axis:int keepdims:int"},
    {"ConcatFromSequence", 1, 1, "axis:int new_axis:int"},
    {"com.microsoft.FusedConv", 2, 4,
     "auto_pad:string kernel_shape:ints pads:ints strides:ints dilations:ints group:int "
     "activation:string activation_params:floats"},
    {"com.microsoft.FusedGemm", 2, 3,
     "alpha:float beta:float transA:int transB:int activation:string activation_alpha:float "
     "activation_beta:float activation_gamma:float"},
    {"com.microsoft.FusedMatMul", 2, 2,
     "alpha:float transA:int transB:int transBatchA:int transBatchB:int"},
    {"com.microsoft.BiasGelu", 2, 2, ""},
    {"com.microsoft.FastGelu", 1, 2, ""},
    {"com.microsoft.QuickGelu", 1, 1, "alpha:float"},
    {"com.microsoft.SkipLayerNormalization", 3, 5, "epsilon:float"},
    {"com.microsoft.MultiHeadAttention", 1, 8,
     "mask_filter_value:float num_heads:int scale:float unidirectional:int"},
    {"com.microsoft.DynamicQuantizeLSTM", 12, 12,
     "activations:strings activation_alpha:floats activation_beta:floats clip:float "
     "direction:string hidden_size:int input_forget:int"},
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

struct AttributeRule {
  std::string type;
  int first_opset = 0, last_opset = INT_MAX;
};

struct Signature {
  std::size_t least_inputs = 1, most_inputs = 1;
  std::map<std::string, AttributeRule> attributes;
};

Signature signature_of(const std::string& name) {
  static const auto table = [] {
    std::map<std::string, Signature> all;
    for (const Row& row : kSignatures) {
      Signature signature{row.least_inputs, row.most_inputs, {}};
      std::istringstream operators(row.operators), attributes(row.attributes);
      for (std::string word; attributes >> word;) {
        const std::size_t colon = word.find(':');
        const std::size_t sign = std::min(word.find_first_of("<>"), word.size());
        AttributeRule& rule = signature.attributes[word.substr(0, colon)];
        for (std::size_t i = colon + 1; i < sign; ++i)
          rule.type += static_cast<char>(std::toupper(word[i]));
        if (word[sign] == '>') rule.first_opset = std::stoi(word.substr(sign + 1)) + 1;
        if (word[sign] == '<') rule.last_opset = std::stoi(word.substr(sign + 1)) - 1;
      }
      for (std::string word; operators >> word;) all[word] = signature;
    }
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? Signature() : found->second;
}

std::string type_of(const Attribute& value) {
  constexpr const char* kTypes[] = {"INT",    "FLOAT",  "STRING",  "INTS",
                                    "FLOATS", "TENSOR", "STRINGS", "GRAPH"};
  static_assert(std::size(kTypes) + 1 == std::variant_size_v<Attribute>);
  const auto* opaque = std::get_if<OpaqueAttribute>(&value);
  return opaque != nullptr ? opaque->type : kTypes[value.index()];
}

void check_attribute(const std::string& given, const Attribute& value, const Signature& signature,
                     int opset) {
  std::vector<std::string> names;
  for (const auto& [name, rule] : signature.attributes) {
    if (opset < rule.first_opset || opset > rule.last_opset) continue;
    names.push_back(name);
    if (name != given) continue;
    if (type_of(value) == rule.type) return;
    throw InputError(fmt::format("its attribute {} has the type {}, but must be {}", name,
                                 type_of(value), rule.type));
  }
  throw InputError(
      fmt::format("the operator has no attribute {:?}{}; it has {}", given,
                  signature.attributes.count(given) == 0 ? "" : fmt::format(" in opset {}", opset),
                  names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "))));
}

}  // namespace

void check_opsets(const SourceModel& model) {
  for (const auto& [domain, version] : model.opsets) {
    const int newest = domain.empty() ? kNewestOpset : kNewestMicrosoftOpset;
    if (version <= newest || (!domain.empty() && domain != "com.microsoft")) continue;
    throw InputError(fmt::format("it uses opset {}{}, and the newest that convc knows is {}",
                                 version, domain.empty() ? "" : " of " + domain, newest));
  }
}

void check_signature(const SourceNode& node, int opset) {
  constexpr int kFirstWithoutHints = 6;
  const Signature signature = signature_of(node.full_op());
  std::size_t inputs = node.inputs.size();
  while (inputs > signature.least_inputs && node.inputs[inputs - 1].empty()) --inputs;
  if (inputs < signature.least_inputs || inputs > signature.most_inputs) {
    const bool has_few = inputs < signature.least_inputs;
    throw InputError(fmt::format("it has {} input{}, but the operator takes at {} {}", inputs,
                                 inputs == 1 ? "" : "s", has_few ? "least" : "most",
                                 has_few ? signature.least_inputs : signature.most_inputs));
  }
  std::set<std::string> seen;
  for (const auto& [name, value] : node.attributes) {
    // ONNX leaves names that begin with two underscores to the tools that write them.
    if (name.rfind("__", 0) == 0 || (name == "consumed_inputs" && opset < kFirstWithoutHints))
      continue;
    if (!seen.insert(name).second)
      throw InputError(fmt::format("it has the attribute {:?} twice", name));
    check_attribute(name, value, signature, opset);
  }
}

}  // namespace convc
