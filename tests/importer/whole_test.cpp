// Whole models: numbers as constants, refusals, and summaries.
#include <algorithm>
#include <cmath>

#include "tests/importer/model_file.h"

namespace convc {
namespace {

struct ModelFile {
  explicit ModelFile(const onnx::ModelProto& model) {
    replace_file(path, model.SerializeAsString());
  }
  explicit ModelFile(const std::string& graph) : ModelFile(parse_model(graph)) {}

  [[nodiscard]] std::string refusal(const ImportOptions& options = {}) const {
    return error_from([&] { import_model(path, options); });
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.onnx";
};

TEST_CASE("a number stands for an array of one element, if its type holds it") {
  const auto array = [](const std::string& text, DType dtype,
                        const std::vector<std::int64_t>& sizes = {}) {
    return array_of_number(text, dtype, sizes, "flag");
  };
  CHECK(array("9007199254740993", DType::S64)->number(0) == 9007199254740993.0L);
  CHECK(array("1.6e4", DType::S32)->get(0) == 16000);
  CHECK(array("true", DType::Bool)->get(0) == 1);
  CHECK(array("0.1", DType::F32)->get(0) == 0.1F);
  CHECK(array("-inf", DType::F16)->get(0) == -HUGE_VAL);
  CHECK(array("2", DType::F32, {1, kRunTimeSize})->sizes == std::vector<std::int64_t>{1, 1});
  for (const char* text : {"", "2.npy", "1,2"}) CHECK_FALSE(array(text, DType::F32));

  const std::pair<const char*, DType> unheld[] = {{"2.5", DType::S64},
                                                  {"256", DType::U8},
                                                  {"-1", DType::U8},
                                                  {"nan", DType::S32},
                                                  {"2", DType::Bool},
                                                  {"70000", DType::F16},
                                                  {"9223372036854775808", DType::S64}};
  for (const auto& entry : unheld) {
    check_mentions(error_from([&] { array(entry.first, entry.second); }),
                   {"flag: ", "cannot hold", entry.first});
  }
  check_mentions(error_from([&] { array("2", DType::F32, {3}); }), {"[3]", "needs a file"});

  const TemporaryFolder folder;
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  replace_file(folder.path() / "7", "");
  CHECK_FALSE(array("7", DType::F32));
  std::filesystem::current_path(before);
}

TEST_CASE("onnx: --constant takes a number in the input's type") {
  const ModelFile file("(float[2] x, int64[1] n) => (float[] y) { y = Unsqueeze(x, n) }");
  check_mentions(file.refusal(), {"--constant can give"});
  ImportOptions options;
  options.constants["n"] = "1";
  const ImportedModel model = import_model(file.path, options);
  CHECK(model.graph.inputs.size() == 1);
  CHECK(model.graph.values[model.graph.outputs[0].value].shape == ir::Shape{2, 1});
  CHECK(model.data_files.empty());
  options.constants["n"] = "0.5";
  check_mentions(file.refusal(options), {"model.onnx: --constant n=0.5: the input is s64"});
}

TEST_CASE("onnx: a refusal groups nodes by cause, and fits on a screen") {
  std::string nodes;
  for (int i = 0; i < 100; ++i) {
    const std::string op = i < 70 ? "Many" : "Rare" + std::to_string(i);
    nodes += "t" + std::to_string(i + 1) + " = vendor." + op + "(t" + std::to_string(i) + ") ";
  }
  const ModelFile file("(float[2] t0) => (float[] t100) {" + nodes + "}");
  const std::string message = file.refusal();
  check_mentions(message, {"100 nodes cannot", "70 vendor.Many nodes, such as \"t1\": this",
                           "vendor.Rare70 node \"t71\"", "and 19 more"});
  CHECK(std::count(message.begin(), message.end(), '\n') < 20);
  CHECK(summarize_model(file.path).refusals.size() == 31);
}

TEST_CASE("onnx: a refusal offers a part only if it has a fair share of the arithmetic") {
  const auto refusal = [](const std::string& nodes) {
    return ModelFile("(float[1,2,64] x) => (float[] y) <float[2,2,1] w = {1,2,3,4}> {" + nodes +
                     "}")
        .refusal();
  };
  check_mentions(refusal("a = Neg(x)  b = Abs(a)  c = Exp(b)  d = vendor.F(c)  y = Conv(d, w)"),
                 {"has 1 node, with about 100%", "--from d --to y"});
  CHECK(refusal("a = Neg(x)  b = Abs(a)  y = vendor.F(b, w)").find("--to") == std::string::npos);
}

TEST_CASE("onnx: a summary describes a model, whether or not it is refused") {
  const auto model_with = [](const std::string& last) {
    onnx::ModelProto model = parse_model(
        "(float[n,2,8] x) => (float[n,2,8] y) <float[2,2,1] w = {1,2,3,4}> { c = Conv(x, w)  y = " +
        last + "(c) }");
    model.set_producer_name("exporter");
    auto& entry = *model.add_metadata_props();
    entry.set_key("names");
    entry.set_value("cat,dog");
    return model;
  };
  for (const std::string last : {"Relu", "vendor.F"}) {
    const ModelSummary summary = summarize_model(ModelFile(model_with(last)).path);
    CHECK(summary.graph.has_value() == (last == "Relu"));
    CHECK(summary.graph.has_value() == summary.refusals.empty());
    for (const PortSummary& port : {summary.inputs.at(0), summary.outputs.at(0)})
      CHECK(port.type + port.sizes == "f32[?, 2, 8]");
    CHECK(summary.operators == std::map<std::string, int>{{"Conv", 1}, {last, 1}});
    CHECK(summary.multiply_adds == 32);
    CHECK(summary.weights_bytes == 16);
    CHECK(summary.metadata == std::map<std::string, std::string>{{"names", "cat,dog"},
                                                                 {"opsets", "ai.onnx 23"},
                                                                 {"producer", "exporter"}});
  }

  const ModelFile text("(string[3] x) => (float[] y) { y = vendor.F(x) }");
  const ModelSummary summary = summarize_model(text.path);
  CHECK(summary.inputs.at(0).type + summary.inputs.at(0).sizes == "string[3]");
  CHECK(summary.outputs.at(0).sizes.empty());
  REQUIRE(summary.refusals.size() == 2);
  check_mentions(refusal_text(summary.refusals[0]), {"input \"x\"", "string is not supported"});
  ImportOptions options;
  options.shapes["z"] = {3};
  check_mentions(error_from([&] { summarize_model(text.path, options); }), {"no such input"});
}

}  // namespace
}  // namespace convc
