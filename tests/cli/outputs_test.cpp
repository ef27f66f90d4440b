// What `compile` leaves behind, in awkward places and when it fails; and what the tool prints.
#include "tests/cli/workspace.h"

namespace convc {
namespace {

const std::string kSmallImage = R"("input": [1, 14, 14, 32], "out_channels": 32, "kernel": 3)";

const char* tool() {
  const char* other = std::getenv("CONVC_TOOL");
  return other != nullptr ? other : CONVC_BUILT_TOOL;
}

TEST_CASE("folders may have any name") {
  const Workspace here;
  here.write("net.json", spec_text(kSmallImage));
  here.expect(0, "convc compile net.json -o plain");
  const std::string odd = "feature%2Fx \"a\\b";
  fs::create_directories(here.path(odd + "/out"));
  const std::string in_odd = "env 'TMPDIR=" + here.path(odd).string() + "' '" + tool() + "' ";
  here.expect(0, in_odd + "compile net.json -o '" + odd + "/out'");
  here.expect(0, in_odd + "verify net.json");
  CHECK(here.file_hashes(odd + "/out") == here.file_hashes("plain"));
  CHECK(here.file_hashes(odd).size() == here.file_hashes("plain").size() + 1);
}

TEST_CASE("a failure to write names the file, and leaves the earlier outputs") {
  const Workspace here;
  here.write("net.json", spec_text(kSmallImage));
  here.expect(0, "convc compile net.json -o out");
  const auto before = here.file_hashes("out");
  here.write("net.json", spec_text(kSmallImage + R"(, "activation": "relu")"));
  here.expect(2, "convc compile net.json -o out --depfile missing/net.d", {"missing"});
  here.expect(2, "convc compile net.json -o out --depfile out", {"folder"});
  CHECK(here.file_hashes("out") == before);

  // A limit on a file's size stands in for a full disk. This one stops only the archive.
  here.write("w.npy", Array::zeros(DType::F32, {256, 1, 1, 1024}));
  const std::string layer = R"("input": [1, 1, 1, 1024], "out_channels": 256, "kernel": 1,
                               "bias": false, "weights_file": "w.npy"})";
  here.write("net.json",
             R"({"kernels": [{"name": "a", )" + layer + R"(, {"name": "b", )" + layer + "]}");
  here.write("limited.sh", "trap '' XFSZ; ulimit -f 1536; exec \"$@\"");
  here.expect(1,
              std::string("bash limited.sh '") + tool() + "' compile net.json -o out --target host",
              {"libnet.a", "too large"});
  CHECK(here.file_hashes("out") == before);
}

TEST_CASE("objects keep an app's branch protection, and Arm code leaves x18 alone") {
  const Workspace here;
  here.write("w.npy", Array::zeros(DType::F32, {32, 3, 3, 32}));
  here.write("net.json", spec_text(kSmallImage + R"(, "bias": false, "weights_file": "w.npy")"));
  for (const std::string target : {"x86", "arm"}) {
    const std::string tools = target == "arm" ? "aarch64-linux-gnu-" : "";
    here.expect(0, "convc compile net.json -o out --emit asm --target " + target);
    here.expect(0, tools + "ld -r --whole-archive out/libnet.a -o all.o");
    here.expect(0, "readelf --notes all.o", {target == "arm" ? "BTI" : "IBT, SHSTK"});
  }
  const std::string code = here.expect(0, "aarch64-linux-gnu-objdump --disassemble all.o", {"bti"});
  CHECK(code.find(" x18") == std::string::npos);
  CHECK(code.find("\tx18") == std::string::npos);
  CHECK(code.find("w18") == std::string::npos);

  // The emulator enforces the protection in a shared object that has only marked parts.
  here.write("app.c", R"(#include "net.h"
    static float x[14 * 14 * 32], y[12 * 12 * 32], workspace[1 << 20];
    int run(void) {
      const convc_context context = {workspace, sizeof workspace};
      convc_tensor in = convc_dense_tensor(x, CONVC_F32, convc_make_shape(1, 14, 14, 32));
      convc_tensor out = convc_dense_tensor(y, CONVC_F32, convc_make_shape(1, 12, 12, 32));
      return k_run(&context, &in, k_packed(), &out);
    })");
  here.write("main.c", "int run(void); int main(void) { return run(); }");
  here.expect(0,
              "aarch64-linux-gnu-gcc -mbranch-protection=standard -shared -fPIC -nostartfiles "
              "-Iout app.c out/libnet.a -o libapp.so");
  here.expect(0, "readelf --notes libapp.so", {"BTI"});
  here.expect(0, "aarch64-linux-gnu-gcc main.c ./libapp.so -o app");
  here.expect(0, "qemu-aarch64 -L /usr/aarch64-linux-gnu ./app");
}

TEST_CASE("portable source compiles without a warning") {
  const Workspace here;
  here.write("net.json", spec_text(R"("input": [1, 5, "?", "?"], "layout": "nchw", "dtype": "f16",
                                      "out_channels": 6, "kernel": 3, "pads": 1, "residual": true)"));
  here.expect(0, "convc compile net.json -o out --target cpp --emit cpp");
  for (const std::string compiler : {"g++", "clang++"})
    here.expect(0, compiler + " -std=c++17 -O1 -Wall -Wextra -Werror -c out/net.cpp");
}

TEST_CASE("a message shows control characters escaped") {
  const Workspace here;
  here.expect(2, "convc compile '\x1b[2J\xc2\x9b.json' -o out", {R"(\x1b[2J\x9b.json)"});
}

TEST_CASE("verify shows progress on a slow layer, and names a schedule that stood in") {
  const Workspace here;
  here.write("net.json", spec_text(R"("input": [1, 172, 172, 1], "out_channels": 1, "kernel": 101,
                                      "algorithm": "direct")"));
  const ProcessResult result = here.run("convc verify net.json --target x86");
  check_mentions(result.errors, {"checking k: trial 1 of 3"});
  check_mentions(result.output, {"The schedule x86-avx", "ran k."});
}

}  // namespace
}  // namespace convc
