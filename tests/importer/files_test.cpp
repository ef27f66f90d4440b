// External data, supplied constants, and the refusal of damaged or unsupported models.
#include <random>

#include "core/support/error.h"
#include "tests/importer/model_file.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSmall = R"((float[1,2,3] x) => (float[] y) <float[1,2,1] w = {1,2}>
                                  { y = Conv(x, w) })";

template <typename Import>
void check_refusal(const Import& import, const std::string& cause) {
  check_mentions(error_from(import), {"model.onnx: ", cause});
}

// kSmall, with its weights four bytes into a file.
std::string with_external_data(const std::string& location, const std::string& offset = "4") {
  onnx::ModelProto model = parse_model(kSmall);
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer(0);
  weights.clear_float_data();
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
    auto& entry = *weights.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model.SerializeAsString();
}

TEST_CASE("onnx: an empty, foreign or truncated file is refused") {
  check_refusal([] { import_bytes(""); }, "the file is empty");
  check_refusal([] { import_bytes(R"({"kernels": []})"); }, "is not an ONNX model");
  check_refusal([] { import_bytes("version https://git-lfs.github.com/spec/v1\n"); }, "Git LFS");
  const std::string whole = parse_model(kSmall).SerializeAsString();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    check_refusal([&] { import_bytes(whole.substr(0, size)); }, "the file is truncated");
  }
}

TEST_CASE("onnx: external data is read from the model's folder and nowhere else") {
  const TemporaryFolder root;
  const fs::path folder = root.path() / "my model";
  const float numbers[] = {0, 5, 7};
  const std::string bytes(reinterpret_cast<const char*>(numbers), sizeof numbers);
  fs::create_directories(folder / "data");
  replace_file(folder / "data/w.bin", bytes);
  replace_file(root.path() / "outside.bin", bytes);
  fs::create_symlink("../outside.bin", folder / "link.bin");
  const auto import = [&](const std::string& location, const std::string& offset = "4") {
    replace_file(folder / "model.onnx", with_external_data(location, offset));
    return import_layers(folder / "model.onnx").spec;
  };

  const Spec spec = import("./data/w.bin");
  CHECK(weights_of(spec.kernels[0]) == std::vector<double>{5, 7});
  CHECK(spec.data_files == std::vector{folder / "data/w.bin"});
  check_refusal([&] { import("gone.bin"); }, "gone.bin is missing");
  check_refusal([&] { import("data/w.bin", "8"); }, "is truncated");
  check_refusal([&] { import("data/w.bin", "-4"); }, "has the offset \"-4\"");
  for (const std::string& location :
       {std::string("../outside.bin"), std::string("data/../../outside.bin"),
        std::string("link.bin"), (root.path() / "outside.bin").string()}) {
    check_refusal([&] { import(location); }, "leaves the model's folder");
  }

  // As in a download cache, where both files are links into one other folder.
  replace_file(root.path() / "blob", with_external_data("link.bin"));
  fs::create_symlink("../blob", folder / "cached.onnx");
  CHECK(weights_of(import_layers(folder / "cached.onnx").spec.kernels[0]) ==
        std::vector<double>{5, 7});
}

TEST_CASE("onnx: --constant supplies a graph's input, if it fits") {
  const std::string graph = R"((float[1,2,3] x, float[1,2,1] w) => (float[] y) { y = Conv(x, w) })";
  CHECK_FALSE(import_text(graph).spec.kernels[0].constants);

  const TemporaryFolder folder;
  const auto import = [&](const std::string& name, DType dtype, std::vector<std::int64_t> sizes) {
    Array array = Array::zeros(dtype, std::move(sizes));
    array.set(1, 3);
    ImportOptions options;
    write_npy(options.constants[name] = (folder.path() / "w.npy").string(), array);
    return import_text(graph, options).spec.kernels[0];
  };
  CHECK(weights_of(import("w", DType::F32, {1, 2, 1})) == std::vector<double>{0, 3});
  check_refusal([&] { import("W", DType::F32, {1, 2, 1}); }, "no such input; it has x, w");
  check_refusal([&] { import("w", DType::F16, {1, 2, 1}); }, "holds f16, but the input is f32");
  check_refusal([&] { import("w", DType::F32, {2, 1}); }, "[2, 1], but the input has [1, 2, 1]");
}

TEST_CASE("onnx: a node that no kernel can compute is refused with its name and the cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"y = Conv(x3, x3)", "Conv node \"y\": 3D convolution is not supported"},
      {"y = Conv(wide, wide)", "its type is f64"},
      {"y = Conv(x, any)", "give --constant any=FILE"},
      {"y = Conv(x, w, w)", "the length of its bias is 2, but must be 1"},
      {"y = Conv(x, short)", "holds 4 bytes, but f32 of sizes [1, 2, 1] takes 8"},
      {"y = Conv<group = 2>(x, w)", "cannot be divided among 2 groups"},
      {"y = Conv(x, q)", "its type is u8"},
      {"y = Conv(x, narrow)", "channels is 2, but must be 1"},
      {"y = Conv<strides = [0]>(x, w)", "strides is 0"},
      {"y = Conv<pads = [1]>(x, w)", "pads is [1], but must have 2 values"},
      {"y = Conv<kernel_shape = [3]>(x, w)", "kernel_shape is [3]"},
      {"y = Conv<auto_pad = \"SAME\">(x, w)", "its auto_pad is \"SAME\""},
      {"y = ConvTranspose<output_shape = [9]>(any, w)", "needs an input whose sizes are fixed"},
      {"y = QLinearConv(q, s, z, q, s, z, s, z)", "give --constant s=VALUE"},
      {"y = Relu(x)", "no Conv, ConvTranspose or QLinearConv node to import"},
      {"y = Conv(t, w)  t = Relu(y)", "the graph has a cycle"},
      {"y = Conv(x, w)  y = Relu(x)", "two nodes write the tensor \"y\""}};
  const auto graph = [](const std::string& nodes) {
    return R"((float[1,2,3] x, float[1,1,2,2,2] x3, double[1,1,2] wide, float[] any, float s,
               uint8[1,1,2] q, uint8 z) => (float[] y)
              <float[1,2,1] w = {1,70000}, float[1,2,1] short = {1},
               float[1,1,1] narrow = {1}> {)" +
           nodes + "}";
  };
  for (const auto& entry : cases) {
    check_refusal([&] { import_text(graph(entry.first)); }, entry.second);
  }

  ImportOptions options;
  options.wanted = {"y"};
  CHECK(operators_left(import_text(graph("v = Conv(x3, x3)  y = Conv(x, w)  "), options)).empty());
  options.dtype = DType::F16;
  check_refusal([&] { import_text(graph("y = Conv(x, w)"), options); },
                "70000 in its weights is too large for f16");
}

TEST_CASE("onnx: a model with damaged bytes is imported or refused, and nothing else") {
  const std::string whole = parse_model(R"((uint8[n,2,6,6] q) => (float[] y)
      <float s = {0.5}, uint8 z = {3}, int8[2,2,1,1] qw = {1,2,3,4}, float[2] v = {1,2},
       int64[4] shape = {2,-1,1,1}, float[4] flat = {1,2,3,4}, float[4] scales = {1,1,2,2},
       int64[8] margins = {0,0,1,1,0,0,1,1}> {
      x = DequantizeLinear(q, s, z)  w = DequantizeLinear<axis = 0>(qw, v)
      a = Conv<strides = [2,2], pads = [1,1,1,1]>(x, w, v)  b = QuantizeLinear(a, s, z)
      c = DequantizeLinear(b, s, z)  d = MaxPool<kernel_shape = [2,2], strides = [2,2]>(c)
      e = Pad(d, margins)  f = Transpose<perm = [0,1,3,2]>(e)  g = Concat<axis = 2>(f, e)
      k = Reshape(flat, shape)  h = ConvTranspose<group = 1, dilations = [2,1]>(g, k)
      i = BatchNormalization(h, v, v, v, v)  j = Add(i, g)  y = Clip(j, s) })")
                                .SerializeAsString();
  REQUIRE(import_bytes(whole).spec.kernels.size() == 2);
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kTrials = 1500;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string bytes = whole;
    const auto value = static_cast<char>(random() % (trial % 2 == 0 ? 8 : 256));
    bytes[random() % bytes.size()] = value;
    INFO("trial " << trial);
    try {
      import_bytes(bytes);
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK((refused > 0 && refused < kTrials));
}

}  // namespace
}  // namespace convc
