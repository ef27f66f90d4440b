#include "tools/cli/commands.h"

#include <fmt/format.h>

#include "core/support/error.h"
#include "tools/cli/layers/layers.h"

namespace convc {
namespace {

using Groups = std::vector<FlagGroup>;
constexpr const Subject *kForModel = &kWholeModel, *kForLayers = &kLayers;

Flag file_flag(Request& r) {
  return {"MODEL", &r.path, "FILE", "An .onnx or .tflite model, or a .json spec of single layers"};
}

FlagGroup reading_flags(Request& r) {
  return {
      "The model's sizes, parts and types",
      {{"--shape", &r.shapes, "NAME=1,3,?,?", "Fix or free an input's sizes; may be repeated",
        kForModel},
       {"--typical", &r.typical, "NAME=1,3,480,640",
        "The sizes of an input, or of a spec's kernel, to plan for; may be repeated"},
       {"--from", &r.from, "TENSOR", "Make this tensor an input; may be repeated", kForModel},
       {"--to", &r.to, "TENSOR", "Make this tensor an output; may be repeated", kForModel},
       {"--constant", &r.constants, "NAME=VALUE",
        "Fix an input to a number, or to a .npy or .pb file; may be repeated"},
       {"--layout", &r.layout, "LAYOUT", "nchw, as in the model, or nhwc"},
       {"--dtype", &r.dtype, "TYPE", "Convert floats to f32 or f16"},
       {"--keep-f32", &r.kept_in_f32, "NODE", "Keep this node in F32; may be repeated", kForModel},
       {"--precision", &r.precision, "WORD",
        "accurate; fast, for 16-bit products; or tf32, on tensor cores"}}};
}

FlagGroup picture_flags(Request& r) {
  return {
      "Pictures",
      {{"--picture", &r.pictures, "NAME=FORMAT",
        "Have this input take pictures in gray, rgb, bgr, rgba, bgra, nv12, nv21 or i420",
        kForModel},
       {"--fit", &r.fit, "WORD", "stretch, the default, or letterbox or crop", kForModel},
       Flag{"--fill", &r.fill, "BYTE", "What the model sees beyond the picture; 0 by default",
            kForModel}
           .within(0, 255),
       {"--antialias", &r.antialias, "", "Filter as Pillow does when a picture shrinks", kForModel},
       {"--mean", &r.mean, "A,B,C", "Subtract these from the bytes; one number serves all",
        kForModel},
       {"--std", &r.deviation, "A,B,C", "Then divide by these", kForModel},
       {"--channels", &r.channels, "ORDER", "The model's order: rgb, the default, or bgr",
        kForModel}}};
}

// Those of every command that plans, around its own.
Groups planning_flags(Request& r, Groups own, const char* default_target = "host") {
  own.front().flags.insert(own.front().flags.begin(), file_flag(r));
  const Groups shared = {
      {"The target",
       {{"--target", &r.target, "TARGET",
         fmt::format("One of `convc targets`; by default that of --plan, or else {}",
                     default_target)},
        {"--system", &r.system, "SYSTEM",
         "linux, the default, or android, macos, ios, windows or wasm"},
        Flag{"--jobs", &r.jobs, "N",
             "Processes that generate code; by default one for each processor"}
            .within(1, 1024)}},
      reading_flags(r),
      picture_flags(r),
      {"Memory and streams",
       {{"--pack", &r.pack, "WHEN", "Pack the weights at `load`, the default, or at `build`",
         kForModel},
        Flag{"--max-packed", &r.max_packed, "RATIO",
             "The most that packing may enlarge the weights", kForModel}
            .within(0.5, 1e6),
        {"--max-workspace", &r.max_workspace, "BYTES", "Run in tiles that fit, as in 32M",
         kForModel},
        {"--stream", &r.stream, "", "Take the last axis a few steps at a time", kForModel},
        Flag{"--chunk", &r.chunk, "N", "The steps in each push of a stream", kForModel}.within(
            1, 1 << 24)}},
      {"Plans",
       {Flag{"--max-error", &r.max_error, "E",
             "The most relative L2 error that a layer's plan may have"}
            .within(1e-12, 1),
        {"--reproducible", &r.reproducible, "", "Give the same bits on every CPU and system",
         kForModel},
        {"--dense", &r.dense, "", "Multiply zeros too, so that time does not depend on data",
         kForModel},
        {"--no-bands", &r.no_bands, "", "Finish each step before the next begins", kForModel},
        {"--set", &r.settings, "NAME=VALUE",
         "Pin a setting of every layer's plan; may be repeated"},
        {"--plan", &r.manifest, "MANIFEST", "Build the plans that an earlier manifest records"},
        {"--tuning", &r.tuning, "FILE", "Build the plans that `convc tune` found"},
        {"--tuning-device", &r.tuning_device, "NAME", "The device's name in the tuning file"},
        Flag{"--tuning-threads", &r.tuning_threads, "N", "Prefer plans tuned for this many threads"}
            .within(1, 1024)}},
      {"A whole model, or single layers",
       {{"--whole", &r.whole, "", "Make the model one function, which is the default"},
        {"--layers", &r.layers, "", "Make each of its convolutions a kernel instead"},
        {"--kernel", &r.kernels, "NAME", "Only this kernel; may be repeated, and implies --layers",
         kForLayers},
        {"--prefix", &r.prefix, "TEXT",
         "Begin the name of the model, or of each kernel, with this"}}}};
  own.insert(own.end(), shared.begin(), shared.end());
  return own;
}

Flag cc_flag(Request& r) {
  return {"--cc", &r.execution.cc, "COMMAND",
          "The target's C compiler; cc, aarch64-linux-gnu-gcc or clang by default"};
}

Flag own_data_flag(Request& r) {
  return {"--input", &r.inputs, "[NAME=]VALUE",
          "A .npy file, a picture or a number, in place of random data; may be repeated",
          kForModel};
}

Flag region_flag(Request& r) {
  return {"--region", &r.region, "X,Y,W,H[,DEGREES]",
          "The rectangle of the picture, around its centre, that the model sees", kForModel};
}

Flag planned_threads_flag(Request& r) {
  return Flag{"--threads", &r.planned_threads, "N", "The thread count to plan a model for",
              kForModel}
      .within(1, 1024);
}

Groups running_flags(Request& r, const std::vector<Flag>& own) {
  Execution& e = r.execution;
  return planning_flags(
      r, {{"Options", own},
          {"Where it runs",
           {Flag{"--threads", &e.threads, "N", "Threads to run on"}.within(1, 1024),
            {"--runner", &e.runner, "COMMAND",
             "Runs the program whose path is appended; by default qemu-aarch64, wine or node"},
            {"--device", &e.device, "DEVICE",
             "The OpenCL device: its number in `convc targets`, or a part of its name"},
            cc_flag(r),
            Flag{"--time-limit", &e.time_limit_seconds, "SECONDS", "Fail a run that takes longer"}
                .within(1e-3, 1e6)}}});
}

Subcommand compile_command(Request& r) {
  const std::vector<Flag> own = {
      Flag{"-o,--output", &r.output, "DIR", "The folder to write to"}.required(),
      {"--name", &r.name, "NAME", "The library's name, in place of the file's"},
      planned_threads_flag(r),
      {"--no-embed", &r.no_embed, "",
       "Leave the weights out of the archive; a model's go to NAME.weights"},
      {"--emit", &r.emit, "KINDS", "Also write these, by commas: asm, opencl, cpp, stmt_html"},
      cc_flag(r),
      {"--depfile", &r.depfile, "FILE", "Also write a Make rule that lists the files read"}};
  return {"compile", "Turn a model into a static library with one C function",
          "convc compile detector.onnx -o out",
          planning_flags(r, {{"Options", own}}, "x86, and arm for android, ios and macos"), [&r] {
            r.is_for_shipping = true;
            compile(r);
          }};
}

Subcommand run_command(Request& r) {
  const std::vector<Flag> own = {
      {"--input", &r.inputs, "[NAME=]VALUE",
       "A .npy file, a PNG or JPEG picture, or a number; a model may have several"},
      region_flag(r),
      Flag{"-o,--output", &r.outputs, "[NAME=]FILE",
           "The .npy file to write; a model may have several"}
          .required(),
      {"--seed", &r.seed, "N", "Seeds the model's random operators", kForModel},
      {"--weights", &r.weights, "FILE",
       "A kernel's weights, unless the spec gives them; implies --layers", kForLayers},
      {"--bias", &r.bias, "FILE", "A kernel's bias, where it has one", kForLayers},
      {"--residual", &r.residual, "FILE", "The tensor that a kernel adds, where it has one",
       kForLayers}};
  return {"run", "Run a model on NumPy files; --target reference uses the interpreter",
          "convc run detector.onnx --input image.npy --output boxes=boxes.npy",
          running_flags(r, own), [&r] { subject_of(r).run(r); }};
}

Flag program_flag(Request& r) {
  return {"--program", &r.program, "FILE",
          "Run nothing, but write one program that does this on a phone or a board", kForModel};
}

Subcommand verify_command(Request& r) {
  const std::vector<Flag> own = {
      own_data_flag(r),
      region_flag(r),
      {"--seed", &r.seed, "N", "Chooses the random data, and seeds a model's random operators"},
      {"--full", &r.full, "", "Compare every output of large single layers too"},
      program_flag(r)};
  return {"verify", "Check every step of a model against the reference interpreter",
          "convc verify detector.onnx --target arm --threads 4", running_flags(r, own),
          [&r] { subject_of(r).verify(r); }};
}

Subcommand bench_command(Request& r) {
  const std::vector<Flag> own = {
      own_data_flag(r),
      region_flag(r),
      {"--seed", &r.seed, "N", "Chooses the random data, and seeds the model's random operators",
       kForModel},
      {"--json", &r.json, "", "Print JSON in place of a table"},
      Flag{"--seconds", &r.seconds, "SECONDS", "How long to time a model (2) or each kernel (0.3)"}
          .within(1e-3, 3600),
      {"--report", &r.report, "FILE", "Also write a web page"},
      program_flag(r),
      {"--profile", &r.profile, "", "Also show the time of each stage of a kernel", kForLayers},
      {"--baseline", &r.baseline, "FILE", "Compare kernels with the output of an earlier --json",
       kForLayers}};
  return {"bench", "Check a model, then time it and each of its steps",
          "convc bench detector.onnx --threads 4", running_flags(r, own),
          [&r] { subject_of(r).bench(r); }};
}

Subcommand explain_command(Request& r) {
  const Groups own = {
      {"Options",
       {{"--json", &r.json, "", "Print JSON in place of text"},
        planned_threads_flag(r),
        {"--report", &r.report, "FILE", "Also write a web page of a model", kForModel}}},
      {"For single layers",
       {Flag{"--candidates", &r.candidates, "N", "How many plans to list; 6 by default"}.within(
            1, 1e6),
        {"--asm", &r.with_assembly, "", "List the hot loop's instructions"},
        {"--cpu", &r.cpus, "MODEL", "llvm-mca's model, as neoverse-v2; may be repeated"},
        {"--mca", &r.mca, "COMMAND", "The llvm-mca to run"}}}};
  return {"explain", "Show a model's steps, their plans and their memory",
          "convc explain detector.onnx --report plan.html", planning_flags(r, own),
          [&r] { subject_of(r).explain(r); }};
}

Subcommand tune_command(Request& r) {
  const std::vector<Flag> own = {
      Flag{"-o,--output", &r.output, "FILE", "The tuning file to write or continue"}.required(),
      Flag{"--seconds", &r.seconds, "SECONDS", "Wall time for each layer; 30 by default"}.within(
          1e-3, 1e6),
      {"--start", &r.start, "NAME=VALUE", "A setting of the plan to start from; may be repeated"},
      {"--restart", &r.restart, "", "Forget what the file knows about these layers"},
      {"--log", &r.log, "FILE", "Append a line of JSON for each timed candidate"},
      {"--bundle", &r.bundle, "DIR", "Build candidates into a folder, to be timed elsewhere"},
      Flag{"--candidates", &r.candidates, "N",
           "New candidates for each layer in a bundle; 24 by default"}
          .within(1, 1000),
      {"--import", &r.timed_bundle, "DIR", "Read the times of a bundle that has been run"}};
  return {"tune", "Search for faster plans, and write them to a tuning file",
          "convc tune detector.onnx --seconds 5 -o detector.tuning.json", running_flags(r, own),
          [&r] { tune(r); }};
}

Subcommand quantize_command(Request& r) {
  Groups groups = {
      {"Options",
       {{"MODEL", &r.path, "FILE", "The .onnx file, in F32"},
        Flag{"--calibrate", &r.calibration, "FOLDER",
             "Real inputs: .npy files, .npz files by input name, or pictures"}
            .required(),
        Flag{"-o,--output", &r.output, "FILE", "The .onnx file to write"}.required(),
        Flag{"--budget", &r.budget, "E",
             "The most that each output's mean relative L2 distance from the float model's may be"}
            .within(1e-12, 1e3),
        {"--target", &r.target, "TARGET",
         "Whose estimated times choose the layers; host by default"},
        {"--json", &r.json, "", "Print JSON in place of a table"},
        {"--report", &r.report, "FILE", "Also write a web page"},
        Flag{"--jobs", &r.jobs, "N", "Processors to use; by default all"}.within(1, 1024)}},
      {"The model's sizes", {}},
      picture_flags(r)};
  for (const Flag& flag : reading_flags(r).flags) {
    if (flag.names == "--shape" || flag.names == "--typical" || flag.names == "--constant")
      groups[1].flags.push_back(flag);
  }
  return {"quantize", "Write a model in 8 bits that stays within an error budget",
          "convc quantize detector.onnx --calibrate inputs/ --budget 0.02 -o detector_8bit.onnx",
          groups, [&r] { quantize(r); }};
}

Subcommand import_command(Request& r) {
  Groups groups = {{"Options",
                    {{"MODEL", &r.path, "FILE", "The .onnx file"},
                     Flag{"-o,--output", &r.output, "DIR", "The folder to write to"}.required(),
                     {"--kernel", &r.kernels, "NAME", "Only this kernel; may be repeated"},
                     {"--prefix", &r.prefix, "TEXT", "Begin each kernel's name with this"}}}};
  for (const Flag& flag : reading_flags(r).flags) {
    if (flag.only_for == nullptr) groups[0].flags.push_back(flag);
  }
  return {"import", "Write a model's convolutions as a spec and .npy weights",
          "convc import resnet18.onnx --layout nhwc -o resnet18", groups,
          [&r] { import_as_spec(r); }};
}

}  // namespace

const Subject& subject_of(const Request& request) {
  if (request.whole && request.layers) throw InputError("--whole and --layers exclude each other");
  if (request.whole && !request.names_model())
    throw InputError(fmt::format("{}: --whole needs an .onnx or .tflite model", request.path));
  const bool implies_layers =
      request.layers || !request.kernels.empty() || !request.weights.empty();
  return request.whole || (request.names_model() && !implies_layers) ? kWholeModel : kLayers;
}

std::vector<Subcommand> all_commands(Request& r) {
  return {
      {"info",
       "Show a model's inputs, outputs and operators, and what convc would refuse",
       "convc info detector.onnx",
       {{"Options",
         {{"MODEL", &r.path, "FILE", "The .onnx or .tflite file"},
          {"--json", &r.json, "", "Print JSON in place of text"}}},
        reading_flags(r),
        picture_flags(r)},
       [&r] { info(r); }},
      compile_command(r),
      run_command(r),
      verify_command(r),
      bench_command(r),
      explain_command(r),
      tune_command(r),
      quantize_command(r),
      import_command(r),
      {"diff",
       "Report how two NumPy files differ, in ULP and relative error",
       "convc diff phone.npy desktop.npy --max-ulp 1",
       {{"Options",
         {{"A", &r.path, "FILE", "The array to judge"},
          {"B", &r.other_path, "FILE", "The array that errors are relative to"},
          {"--max-ulp", &r.max_ulp, "N", "Fail beyond this, or where NaN or infinity differ"}}}},
       [&r] { diff(r); }},
      {"targets", "List the targets, and which can run here", "", {}, list_targets}};
}

}  // namespace convc
