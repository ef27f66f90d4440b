// ONNX models on the command line, and ONNX's own test cases.
#include <cmath>

#include "core/support/process.h"
#include "frontends/onnx/reader.h"
#include "tests/importer/model_file.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

ProcessResult convc(Command arguments) {
  arguments.insert(arguments.begin(), CONVC_TOOL);
  return run_process(arguments);
}

// The array that `convc run` writes.
Array run(Command arguments, const Array& input) {
  const TemporaryFolder folder;
  write_npy(folder.path() / "x.npy", input);
  arguments.insert(arguments.begin(), {"run", "--layers"});
  arguments.insert(arguments.end(),
                   {"--input", folder.path() / "x.npy", "-o", folder.path() / "y.npy"});
  const ProcessResult result = convc(arguments);
  INFO(result.errors);
  REQUIRE(result.status == 0);
  return read_npy(folder.path() / "y.npy");
}

Array read_array(const fs::path& file) {
  return read_onnx_tensor(file).read();
}

void check_case(const fs::path& folder, const SourceModel& graph) {
  const fs::path data = folder / "test_data_set_0";
  Command arguments = {folder / "model.onnx"};
  int index = 0;
  for (const auto& input : graph.inputs) {
    if (!graph.is_open_input(input.name)) continue;
    const fs::path file = data / ("input_" + std::to_string(index++) + ".pb");
    if (index > 1)
      arguments.insert(arguments.end(), {"--constant", input.name + "=" + file.string()});
  }
  const Array actual = run(arguments, read_array(data / "input_0.pb"));
  const Array expected = read_array(data / "output_0.pb");
  REQUIRE(actual.dtype == expected.dtype);
  REQUIRE(actual.sizes == expected.sizes);

  double largest = 0;
  for (const double value : values_of(expected)) largest = std::max(largest, std::abs(value));
  const double bound = is_quantized(expected.dtype) ? 0 : 3e-5 * largest;
  int outside = 0;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    if (!(std::abs(actual.get(i) - expected.get(i)) <= bound)) ++outside;
  }
  CHECK(outside == 0);
}

TEST_CASE("onnx: every 1D and 2D convolution of ONNX's test data passes, and 3D is refused") {
  int passed = 0;
  for (const auto& entry : fs::recursive_directory_iterator(CONVC_ONNX_TESTDATA)) {
    if (entry.path().filename() != "model.onnx" ||
        read_file(entry.path()).find("Conv") == std::string::npos) {
      continue;
    }
    const SourceModel graph = read_onnx(entry.path(), Calls::Kept);
    if (graph.nodes().size() != 1 || !is_convolution(graph.nodes()[0])) continue;
    INFO(entry.path());
    if (graph.inputs[0].sizes.value().size() == 5) {
      const ProcessResult result = convc({"verify", entry.path(), "--layers"});
      CHECK(result.status == 2);
      check_mentions(result.errors, {"3D convolution"});
    } else {
      check_case(entry.path().parent_path(), graph);
      ++passed;
    }
  }
  // ONNX 1.12 has this many, and later versions have more.
  CHECK(passed >= 39);
}

TEST_CASE("onnx: run takes a 1D model's arrays in its own rank, also after conversion") {
  const TemporaryFolder folder;
  const auto file = [&](const char* name) { return (folder.path() / name).string(); };
  const std::string model = file("My Model.ONNX");
  replace_file(model, parse_model(R"(
      (float[1,2,n] x, float[2,2,1] w, float[1,2,n] r) => (float[] y) <float[2] b = {100,200}>
      { c = Conv(x, w, b)  s = Add(c, r)  y = Softmax(s) })")
                          .SerializeAsString());
  const Array x = array_of(DType::F32, {1, 2, 3}, {1, 2, 3, 4, 5, 6});
  const Array y = array_of(DType::F32, {1, 2, 3}, {110, 114, 118, 223, 231, 239});
  write_npy(file("w.npy"), array_of(DType::F32, {2, 2, 1}, {1, 2, 3, 4}));
  write_npy(file("r.npy"), x);
  const auto check_equal = [](const Array& actual, const Array& expected) {
    CHECK((actual.dtype == expected.dtype && actual.sizes == expected.sizes));
    CHECK(values_of(actual) == values_of(expected));
  };
  check_equal(run({model, "--weights", file("w.npy"), "--residual", file("r.npy")}, x), y);

  const auto converted = [](const Array& array) {
    return array.transposed({0, 2, 1}).converted(DType::F16);
  };
  write_npy(file("half.npy"), converted(x));
  check_equal(run({model, "--constant", "w=" + file("w.npy"), "--residual", file("half.npy"),
                   "--layout", "NHWC", "--dtype", "fp16"},
                  converted(x)),
              converted(y));

  const ProcessResult imported = convc({"import", model, "-o", file("out")});
  CHECK(imported.status == 0);
  check_mentions(imported.output, {"My_Model.json: 1 kernel\n", "Left to the app: 1 Softmax"});
  CHECK(values_of(read_npy(file("out/My_Model.c.bias.npy"))) == std::vector<double>{100, 200});

  const std::pair<Command, const char*> refusals[] = {
      {{"run", model, "--layers", "--input", file("r.npy"), "-o", file("y.npy")},
       "with shape [2, 2, 1]"},
      {{"verify", model, "--constant", "w"}, "expected NAME="},
      {{"verify", model, "--dtype", "u8"}, "expected f32 or f16"},
      {{"verify", model, "--layout", "chw"}, "expected nchw or nhwc"},
      {{"verify", model, "--layers", "--prefix", "a-"}, "expected a C identifier"},
      {{"verify", file("out/My_Model.json"), "--dtype", "f16"}, ".onnx models only"},
      {{"import", file("gone.onnx"), "-o", file("none")}, "No such file"}};
  for (const auto& [arguments, cause] : refusals) {
    const ProcessResult result = convc(arguments);
    CHECK(result.status == 2);
    check_mentions(result.errors, {cause});
  }
  CHECK_FALSE(fs::exists(file("none")));
}

}  // namespace
}  // namespace convc
