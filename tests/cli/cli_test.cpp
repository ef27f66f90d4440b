// The tool as a user runs it.
#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <sstream>

#include "core/support/files.h"
#include "core/support/json_field.h"
#include "core/support/process.h"
#include "tests/cli/workspace.h"

namespace convc {
namespace {

const std::string kRow = R"("input": [1, 1, "?", 1], "out_channels": 1, "kernel": [1, 2])";
const std::string kImage = R"("input": [1, 14, 14, 32], "out_channels": 32, "kernel": 3)";

TEST_CASE("help, the version and the targets are listed") {
  const Workspace here;
  here.expect(0, "convc --help", {"compile", "run", "verify", "bench", "diff", "targets"});
  here.expect(0, "convc verify --help", {"--full", "--runner", "--target", "Example"});
  here.expect(0, "convc --version", {"convc 2."});
  here.expect(0, "convc targets", {"x86-avx2", "arm-neon-f16", "emulated", "host", "reference"});
}

TEST_CASE("bad input has exit status 2 and names its cause") {
  const Workspace here;
  here.write("net.json", spec_text(kImage));
  here.write("forced.json", spec_text(R"("input": [1, 9, 9, 4], "out_channels": 4, "kernel": 1,
                                         "algorithm": "winograd")"));
  here.expect(2, "convc", {"name a command"});
  here.expect(2, "convc build", {"build"});
  here.expect(2, "convc compile net.json", {"--output"});
  here.expect(2, "convc compile missing.json -o out", {"missing.json", "No such file"});
  here.expect(2, "convc compile net.json -o out --target mips", {"mips", "x86-avx2"});
  here.expect(2, "convc compile net.json -o out --kernel j", {"net.json", "\"j\"", "are k"});
  here.expect(2, "convc compile net.json -o out --emit asm,pdf", {"pdf", "stmt_html"});
  here.expect(2, "convc compile net.json -o out --set vectors", {"NAME=VALUE"});
  here.expect(2, "convc compile net.json -o out --set colour=3", {"net.json", "colour"});
  here.expect(2, "convc compile net.json -o out --plan net.json", {"net.json"});
  here.expect(2, "convc compile net.json -o net.json", {"net.json"});
  here.expect(2, "convc compile forced.json -o out",
              {"forced.json", "\"k\"", "algorithm", "winograd"});
  here.expect(2, "convc verify net.json --threads 0", {"--threads", "not 0"});
  here.expect(2, "convc verify net.json --target reference", {"convc run"});
  CHECK(!fs::exists(here.path("out")));
}

TEST_CASE("run computes at the input's size, with weights from flags or from the spec") {
  const Workspace here;
  here.write("net.json", spec_text(kRow));
  here.write("own.json", spec_text(kRow + R"(, "weights_file": "w.npy", "bias_file": "b.npy")"));
  here.write("x.npy", array_of(DType::F32, {1, 1, 4, 1}, {1, 2, 3, 4}));
  here.write("w.npy", array_of(DType::F32, {1, 1, 2, 1}, {1, 10}));
  here.write("b.npy", array_of(DType::F32, {1}, {0.5}));
  for (const char* arguments : {"net.json --weights w.npy --bias b.npy --threads 2",
                                "net.json --weights w.npy --bias b.npy --target reference",
                                "own.json --target arm-neon", "own.json --bias b.npy"}) {
    fs::remove(here.path("y.npy"));
    here.expect(0, fmt::format("convc run {} --input x.npy -o y.npy", arguments));
    CHECK(values_of(read_npy(here.path("y.npy"))) == std::vector{21.5, 32.5, 43.5});
  }

  here.write("half.npy", array_of(DType::F16, {1, 1, 2, 1}, {1}));
  here.write("short.npy", array_of(DType::F32, {1, 1, 1, 1}, {1}));
  here.write("cut.npy", read_file(here.path("x.npy")).substr(0, 130));
  const std::string run = "convc run net.json -o y.npy --bias b.npy --input ";
  here.expect(2, run + "x.npy", {"needs --weights", "[1, 1, 2, 1]"});
  here.expect(2, run + "x.npy --weights half.npy", {"half.npy", "f16", "f32"});
  here.expect(2, run + "x.npy --weights x.npy", {"[1, 1, 4, 1]", "[1, 1, 2, 1]"});
  here.expect(2, run + "x.npy --weights w.npy --residual x.npy", {"has no residual"});
  here.expect(2, run + "short.npy --weights w.npy", {"short.npy", "output is empty"});
  here.expect(2, run + "cut.npy --weights w.npy", {"cut.npy", "truncated"});
  CHECK(read_npy(here.path("y.npy")).get(0) == 21.5);
}

TEST_CASE("F32 weights are refused by an F16 kernel, naming both types") {
  const Workspace here;
  here.write("net.json", spec_text(kRow + R"(, "dtype": "f16", "bias": false)"));
  here.write("x.npy", array_of(DType::F16, {1, 1, 4, 1}, {1}));
  here.write("w.npy", array_of(DType::F32, {1, 1, 2, 1}, {1}));
  here.expect(2, "convc run net.json --input x.npy --weights w.npy -o y.npy",
              {"w.npy", "has type f32", "takes f16"});
}

TEST_CASE("verify and bench work through a wrapper that only relays bytes") {
  const Workspace here;
  here.write("net.json", spec_text(kRow + R"(, "repeat": 3)"));
  here.write("board.sh", R"(cp "$2" "$1" && cat | qemu-aarch64 "./$1" | cat)");
  const std::string board = R"( net.json --target arm-neon --runner "sh board.sh 'on board'")";
  here.expect(0, "convc verify" + board, {"f32 direct", "1e-05", "3e-05", "1 of 1 kernels passed"});
  CHECK(fs::exists(here.path("on board")));

  const Field report =
      Field::parse(here.expect(0, "convc bench --json --seconds 0.01" + board), "");
  const Field kernel = report.at("kernels").item(0);
  CHECK(kernel.at("name").text() == "k");
  CHECK(kernel.at("seconds").real() > 0);
  CHECK(std::abs(report.at("total_seconds").real() / kernel.at("seconds").real() - 3) < 1e-5);

  here.expect(1, "convc verify net.json --runner false", {"1 of 1 kernels failed"});
  here.expect(1, "convc bench net.json --runner no-such-wrapper", {"no-such-wrapper", "--runner"});
}

TEST_CASE("compile writes the same bytes each time, and a failure changes nothing") {
  const Workspace here;
  here.write("net.json", spec_text(kImage));
  here.expect(
      0,
      "convc compile net.json -o first --target arm-neon --set algorithm=direct --set vectors=1");
  here.expect(0, "convc compile net.json -o second/nested --plan first/net.manifest.json");
  here.expect(0, "convc explain net.json --plan first/net.manifest.json", {"arm-neon"});
  const auto files = here.file_hashes("first");
  CHECK(files == here.file_hashes("second/nested"));
  const Field manifest = Field::parse(read_file(here.path("first/net.manifest.json")), "");
  CHECK(manifest.at("kernels").item(0).at("algorithm").text() == "direct");
  CHECK(manifest.at("kernels").item(0).at("precision").text() == "accurate");

  const auto everything = here.file_hashes("");
  here.expect(1, "convc compile net.json -o first --cc false", {"false"});
  CHECK(here.file_hashes("") == everything);

  here.expect(0, "convc compile net.json -o third --emit asm,cpp,stmt_html");
  const Field third = Field::parse(read_file(here.path("third/net.manifest.json")), "");
  CHECK(third.at("target").text() == "x86");
  std::string extensions;
  for (const auto& file : here.file_hashes("third")) {
    extensions += fs::path(file.first).extension().string() + " ";
  }
  check_mentions(extensions, {".a ", ".h ", ".s ", ".cpp ", ".html "});
}

TEST_CASE("an archive makes a small app, with no Halide, allocation or printing") {
  const Workspace here;
  here.write("net.json", spec_text(kImage));
  here.expect(0, "convc compile net.json -o out");
  std::istringstream symbols(here.expect(0, "nm -g -j out/libnet.a", {"k_run"}));
  for (std::string symbol; symbols >> symbol;) {
    INFO(symbol);
    CHECK(symbol.rfind("halide_", 0) != 0);
    CHECK(std::string(" malloc calloc aligned_alloc posix_memalign mmap abort exit printf fprintf "
                      "puts write ")
              .find(" " + symbol + " ") == std::string::npos);
  }
  here.write("app.c", R"(#include "out/net.h"
                         int main(void) { return k_run(0, 0, 0, 0) != CONVC_ERROR_NULL_POINTER; })");
  here.expect(0, "cc -std=c99 -pedantic -Wall -Wextra -Werror -s app.c out/libnet.a -lm -o app");
  here.expect(0, "./app");
  CHECK(fs::file_size(here.path("app")) < 100000);

  here.write("views.cpp", R"(#include "out/net.h"
      int run(convc_context c, convc::View<IN> x, convc::View<float> y) { return k_run(c, x, 0, y); })");
  here.expect(0, "c++ -fsyntax-only -Wall -Wextra -Werror -DIN=float views.cpp");
  here.expect(1, "c++ -fsyntax-only -DIN=convc::Half views.cpp", {"Half"});
}

TEST_CASE("diff reports ULP, and where NaN or infinity differ") {
  const Workspace here;
  here.write("a.npy", array_of(DType::F16, {2, 2}, {1, 2, 0.9131, 4}));
  here.write("b.npy", array_of(DType::F16, {2, 2}, {1, 2, 0.9126, 4}));
  here.write("c.npy", array_of(DType::F16, {2, 2}, {1, NAN, 0.9131, 4}));
  here.write("d.npy", array_of(DType::F16, {4}, {1}));
  here.write("e.npy", array_of(DType::U8, {2, 2}, {1}));
  here.expect(0, "convc diff a.npy b.npy --max-ulp 1", {" 1 ULP", "[1, 0]", "1 of 4"});
  here.expect(1, "convc diff a.npy b.npy --max-ulp 0", {"--max-ulp 0"});
  here.expect(0, "convc diff a.npy c.npy", {"infinity differ: 1", "[0, 1]: 2 against nan"});
  here.expect(1, "convc diff a.npy c.npy --max-ulp 9");
  here.expect(2, "convc diff a.npy d.npy", {"[2, 2]", "[4]"});
  here.expect(2, "convc diff a.npy e.npy", {"f16", "u8"});
}

}  // namespace
}  // namespace convc
