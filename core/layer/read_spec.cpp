#include <fmt/format.h>

#include "core/layer/names.h"
#include "core/layer/read_problem.h"
#include "core/layer/spec.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/json_field.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestSpec = std::size_t{16} << 20;
constexpr std::size_t kMostKernels = 4096;

std::string label(const Field& kernel, std::size_t index) {
  const std::optional<Field> name = kernel.is_object() ? kernel.find("name") : std::nullopt;
  if (name && name->is_text() && identifier_fault(name->text()).empty()) {
    return fmt::format("kernel \"{}\"", name->text());
  }
  return fmt::format("kernels[{}]", index);
}

std::optional<Constants> read_constants(const Field& kernel, const Problem& problem,
                                        const fs::path& folder, Spec& spec) {
  const auto read = [&](const char* key, DType dtype, const std::vector<std::int64_t>& sizes) {
    const Field field = kernel.at(key);
    const fs::path path = spec.data_files.emplace_back(folder / field.text());
    try {
      Array array = read_npy(path);
      check_array(array, dtype, sizes, path.string());
      return array;
    } catch (const InputError& error) {
      field.fail(error.what());
    }
  };
  const std::optional<Field> bias_file = kernel.find("bias_file");
  if (bias_file && !problem.bias) bias_file->fail("bias is false");
  if (!kernel.find("weights_file")) {
    if (bias_file) bias_file->fail("needs weights_file too");
    return std::nullopt;
  }
  if (problem.bias && !bias_file) {
    kernel.at("weights_file").fail("needs bias_file too, unless bias is false");
  }
  Constants constants{
      read("weights_file", problem.weights_dtype, as_vector(problem.weights_sizes())),
      std::nullopt};
  if (problem.bias) {
    constants.bias = read("bias_file", problem.bias_dtype(), {problem.out_channels});
  }
  return constants;
}

}  // namespace

Spec read_spec(const fs::path& path) {
  return parse_spec(read_file(path, kLargestSpec + 1), path);
}

Spec parse_spec(std::string_view text, const fs::path& origin) {
  if (text.size() > kLargestSpec) {
    throw InputError(fmt::format("{}: the spec exceeds the limit of 16 MiB", origin.string()));
  }
  const Field root = Field::parse(text, origin.string());
  root.allow_keys({"name", "description", "kernels"});
  Spec spec;
  spec.name = make_identifier(origin.stem().string());
  if (const auto name = root.find("name")) {
    spec.name = name->text();
    if (const std::string fault = identifier_fault(spec.name); !fault.empty()) name->fail(fault);
  }
  if (const auto description = root.find("description")) spec.description = description->text();

  const Field kernels = root.at("kernels");
  if (kernels.size() == 0) kernels.fail("expected at least one kernel");
  if (kernels.size() > kMostKernels) {
    kernels.fail(fmt::format("{} kernels exceed the limit of {}", kernels.size(), kMostKernels));
  }
  KernelNames names;
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const Field item = kernels.item(index);
    const Field kernel = item.placed(fmt::format("{}: {}", origin.string(), label(item, index)));
    const Problem problem = read_problem(kernel);
    if (const std::string fault = names.add(problem.name); !fault.empty()) {
      kernel.at("name").fail(fault);
    }
    spec.kernels.push_back({problem, read_constants(kernel, problem, origin.parent_path(), spec)});
  }
  return spec;
}

void validate(const Problem& problem) {
  read_problem(Field::parse(to_json_text(problem), fmt::format("kernel {:?}", problem.name)));
}

}  // namespace convc
