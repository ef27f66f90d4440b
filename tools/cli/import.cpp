#include <fmt/format.h>

#include "core/support/error.h"
#include "tools/cli/spec_options.h"

namespace convc {
namespace {

class Import : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"MODEL", &spec_.path, "FILE", "The .onnx file"},
        Flag{"-o,--output", &folder_, "DIR", "The folder to write to"}.required(),
        {"--kernel", &spec_.kernels, "NAME", "Only this kernel; may be repeated"},
    };
    return {"import", "Write an ONNX model's convolutions as a spec and .npy weights",
            "convc import resnet18.onnx --layout nhwc -o resnet18",
            joined({own, spec_.model.flags()})};
  }

  void execute() override {
    if (folder_.empty()) throw InputError("-o: expected a folder");
    if (!is_model_path(spec_.path)) {
      throw InputError(fmt::format("{}: expected an ONNX model, ending in .onnx", spec_.path));
    }
    const Model model = spec_.load_model();
    write_model(model, folder_);
    const std::size_t count = model.spec.kernels.size();
    fmt::print("{}: {} kernel{}\n",
               (std::filesystem::path(folder_) / (model.spec.name + ".json")).string(), count,
               count == 1 ? "" : "s");
    print_operators_left(model);
  }

 private:
  SpecOptions spec_;
  std::string folder_;
};

}  // namespace

std::unique_ptr<Subcommand> import_command() {
  return std::make_unique<Import>();
}

}  // namespace convc
