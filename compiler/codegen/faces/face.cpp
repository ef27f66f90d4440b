#include "compiler/codegen/faces/face.h"

#include <fmt/format.h>

#include <regex>
#include <utility>

#include "compiler/codegen/c_text.h"
#include "compiler/codegen/kernels/kernel_cache.h"
#include "compiler/plan/targets.h"
#include "core/support/files.h"

namespace convc {
namespace {

KernelSet kernels_of(const Build& build, const Face& face) {
  KernelSet kernels(build.options.assertions);
  for (const Member& member : face.members) kernels.add(*member.plan, member.packs);
  return kernels;
}

}  // namespace

void add_objects(const Build& build, const Face& face) {
  const Backend& backend = backend_of(build.target);
  const std::string declarations = runtime_declarations(backend.driver().headers);
  const KernelCache cache(build.options.cc);
  const auto add_source = [&](const std::string& stem, const std::string& source) {
    cache.provide(target_label(build.target) + source, build.work / (stem + ".o"),
                  [&] { build.compile(stem + ".c", source); });
  };
  const auto stem_of = [&](const Member& member) {
    return fmt::format("member{}", &member - face.members.data());
  };

  std::vector<Job> jobs;
  for (const RuntimeObject& object : face.runtime)
    jobs.push_back({{}, [&] { add_source(object.name, declarations + amalgamate(object.files)); }});
  for (const Member& member : face.members) {
    if (member.weights_symbol.empty()) continue;
    jobs.push_back({{}, [&] {
                      backend.embed(build, stem_of(member) + "_weights", member.weights_symbol,
                                    member.weights());
                    }});
  }
  KernelSet kernels = kernels_of(build, face);
  kernels.generate(build, std::exchange(jobs, {}));

  for (const Member& member : face.members) {
    jobs.push_back({{}, [&, own = member.definitions(kernels)] {
                      add_source(stem_of(member),
                                 names_set_aside(member.functions) + declarations + own);
                    }});
  }
  build.run(jobs);
}

void write_portable_source(const Build& build, const std::function<Face()>& face) {
  const auto write = [&] {
    const Face portable = face();
    KernelSet kernels = kernels_of(build, portable);
    std::string text;
    for (const Member& member : portable.members) text += names_set_aside(member.functions);
    text += kernels.portable_source(build.name, portable.identity);
    text += runtime_declarations({}) + amalgamate({"src/last_error.h"});
    for (const RuntimeObject& object : portable.runtime) text += amalgamate(object.files);
    for (const Member& member : portable.members) {
      text += c_linkage(member.definitions(kernels));
      if (!member.weights_symbol.empty())
        text += cpp_array(member.weights_symbol, member.weights());
    }
    replace_file(build.outputs / (build.name + ".cpp"), text);
  };
  build.run({{{}, write}});
}

std::string filled(const std::string& text, const std::map<std::string, std::string>& values) {
  static const std::regex name(R"(\$([a-z]+))");
  const std::string particular = runtime_symbol(text);
  std::string result;
  auto from = particular.begin();
  for (std::smatch match; std::regex_search(from, particular.end(), match, name);
       from = match[0].second)
    result += match.prefix().str() + values.at(match[1]);
  return result.append(from, particular.end());
}

std::vector<PublicFunction> public_functions(const std::string& owner,
                                             std::vector<PublicFunction> functions,
                                             const DriverPart& driver) {
  functions.insert(functions.end(), driver.preparers.begin(), driver.preparers.end());
  for (PublicFunction& function : functions) function.name.insert(0, owner);
  return functions;
}

std::string member_source(const ModelTables& tables, const std::string& head,
                          const std::vector<PublicFunction>& functions, const std::string& tail,
                          std::map<std::string, std::string> values) {
  values.insert({{"ports", tables.ports}, {"fields", tables.fields}});
  const std::string& tag = values.at("tag");
  return tables.text + filled(head + definitions_of(functions, tag) + tail, values) +
         plain_forwarders(functions, tag);
}

}  // namespace convc
