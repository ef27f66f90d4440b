#include "tools/harness/report_program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "compiler/codegen/c_text.h"
#include "tools/harness/bounds.h"

namespace convc {
namespace {

// Defines a list of convc_array of this name.
std::string arrays_source(const std::string& name, const std::vector<Array>& arrays) {
  std::string text, views;
  for (const Array& array : arrays) {
    const std::string data = fmt::format("{}_{}", name, &array - arrays.data());
    text += fmt::format(
        "static _Alignas(64) char {}[] = {};\n", data,
        c_string({reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()}));
    views += fmt::format(
        "{{{}, {}, {{{}, {{{}}}}}}}, ", data, static_cast<int>(array.dtype), array.sizes.size(),
        fmt::join(array.sizes.empty() ? std::vector<std::int64_t>{0} : array.sizes, ", "));
  }
  return text + fmt::format("static const convc_array {}[] = {{{}{{0}}}};\n", name, views);
}

std::string job_source(const ModelPlan& plan, const ReportJob& job, const Execution& execution) {
  std::vector<Array> expected;
  for (const Array& output : job.expected) expected.push_back(output.converted(DType::F64));
  std::string variants, bounds, steps;
  for (int variant = 0; variant < static_cast<int>(plan.variants.size()); ++variant) {
    variants += c_string(plan.variants[variant]) + ", ";
    for (std::size_t output = 0; output < expected.size(); ++output) {
      const double bound = output_bound(plan, variant, output);
      bounds += std::isinf(bound) ? "INFINITY, " : fmt::format("{}, ", bound);
    }
    for (const ModelStep& step : plan.steps)
      steps += c_string(job.name_of_step(step, variant)) + ",\n";
  }
  return fmt::format(
      "#include <math.h>\n#include \"report.h\"\n{}{}"
      "const report_job convc_report_job = {{{}, {}, {}U, {}, {}, inputs, expected,\n"
      "  (const char* const[]){{{}}}, (const double[]){{{}}}, (const char* const[]){{{}0}}}};\n",
      arrays_source("inputs", job.inputs), arrays_source("expected", expected), c_string(job.title),
      c_string(execution.device), job.seed, execution.threads > 1 ? execution.threads : 0,
      job.seconds, variants, bounds, steps);
}

}  // namespace

void write_report_program(const ModelPlan& plan, const ReportJob& job, const Execution& execution,
                          BuildOptions build, const std::filesystem::path& program) {
  const TemporaryFolder folder;
  Execution elsewhere = execution;
  elsewhere.runner = "the user";  // so that it is linked for another machine
  elsewhere = elsewhere.for_target(plan.target);
  build.cc = elsewhere.cc;
  write_library(plan, folder.path() / "library", build);
  const std::filesystem::path source = folder.path() / "job.c";
  replace_file(source, job_source(plan, job, execution));
  elsewhere.further_sources.push_back(source);
  const Runner linked(folder.path() / "library" / ("lib" + plan.name + ".a"),
                      {"model", {plan.name}, true}, plan.target, elsewhere);
  replace_file(program, read_file(linked.program()));
  namespace fs = std::filesystem;
  fs::permissions(program, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                  fs::perm_options::add);
}

}  // namespace convc
