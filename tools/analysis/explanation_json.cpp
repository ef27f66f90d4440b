#include <nlohmann/json.hpp>

#include "tools/analysis/explanation.h"

namespace convc {
namespace {

using Json = nlohmann::ordered_json;

Json plan_json(const Plan& plan, double estimated_seconds) {
  return {{"schedule", plan.schedule},
          {"algorithm", algorithm_name(plan.format)},
          {"settings", to_text(to_settings(plan))},
          {"estimated_seconds", estimated_seconds}};
}

Json mix_json(const std::vector<Instruction>& instructions) {
  InstructionMix mix(instructions);
  using Kind = InstructionKind;
  return {{"instructions", instructions.size()}, {"multiply", mix.counts[Kind::Multiply]},
          {"load", mix.counts[Kind::Load]},      {"store", mix.counts[Kind::Store]},
          {"vector", mix.counts[Kind::Vector]},  {"scalar", mix.counts[Kind::Scalar]},
          {"branch", mix.counts[Kind::Branch]},  {"products", mix.products},
          {"vector_spills", mix.vector_spills},  {"scalar_spills", mix.scalar_spills}};
}

Json hot_loop_json(const Explanation& e, bool with_assembly) {
  const HotLoop& hot = *e.hot_loop;
  Json json = {{"name", hot.name},
               {"body", mix_json(hot.body)},
               {"iterations", hot.iterations},
               {"around", mix_json(hot.around)},
               {"peak_instruction", e.peak_instruction},
               {"modelled", Json::array()}};
  for (const Throughput& model : e.throughputs) {
    json["modelled"].push_back({{"cpu", model.cpu},
                                {"cycles_per_iteration", model.cycles / hot.iterations},
                                {"products_per_cycle", model.products_per_cycle},
                                {"peak_products_per_cycle", model.peak_products_per_cycle},
                                {"share_of_peak", model.share_of_peak()}});
  }
  for (std::size_t i = 0; with_assembly && i < hot.body.size(); ++i) {
    json["assembly"].push_back(hot.body[i].text);
  }
  return json;
}

}  // namespace

std::string explanation_json(const Explanation& e, const ExplainOptions& options) {
  Json json = plan_json(e.plan, e.estimated_seconds);
  json["knobs"] = Json::array();
  for (const Knob& knob : e.knobs) {
    json["knobs"].push_back({{"name", knob.name},
                             {"value", e.plan.knobs.at(knob.name)},
                             {"lowest", knob.lowest},
                             {"highest", knob.highest},
                             {"meaning", knob.meaning}});
  }
  for (const Candidate& candidate : e.candidates) {
    json["candidates"].push_back(plan_json(candidate.plan, candidate.seconds));
  }
  json["loop_nest"] = e.lowered.loop_nest;
  json["packed_bytes"] = e.packed_bytes;
  json["shared_workspace_bytes"] = e.lowered.shared_workspace;
  json["workspace_bytes_per_thread"] = e.lowered.workspace_per_thread;
  json["operations"] = e.operations;
  json["traffic_bytes"] = e.traffic_bytes;
  json["hot_loop"] = e.hot_loop ? hot_loop_json(e, options.with_assembly) : Json();
  if (!e.not_modelled.empty()) json["not_modelled"] = e.not_modelled;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace convc
