#include "compiler/codegen/kernels/kernel_spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/codegen/backend.h"
#include "compiler/plan/fused/fused_step.h"
#include "core/layer/spec.h"
#include "generators/conv/geometry.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using ir::Formula;

TensorLayout layout_of(const ModelPlan& plan, const Access& access, bool is_banded) {
  const auto measure = [&](const ir::Dim& dim) {
    return Measure{dim.at(plan.graph.typical), dim.constant().has_value()};
  };
  TensorLayout layout{plan.graph.values[access.value].type, {}, {}, {}};
  for (const int axis : access.dimensions) {
    const bool exists = axis != ir::kNoAxis;
    layout.sizes.push_back(measure(exists ? access.shape[axis] : 1));
    layout.sizes.back().typical =
        std::max<std::int64_t>(layout.sizes.back().typical, layout.sizes.back().is_fixed ? 0 : 1);
    layout.strides.push_back(measure(exists ? access.place.strides[axis] : 0));
    layout.is_banded.push_back(is_banded && exists &&
                               (axis == access.row_axis || axis == access.item_axis));
    if (layout.is_banded.back()) layout.sizes.back().is_fixed = false;
  }
  if (plan.takes_strides) {
    layout.alignment = 0;
    return layout;
  }
  const auto is_aligned = [&](const ir::Dim& stride) {
    return stride == 1 || divide_exactly(stride, layout.alignment).has_value();
  };
  layout.alignment = std::max(backend_of(plan.target).driver().alignment / size_of(layout.type), 1);
  while (layout.alignment > 1 &&
         (!divide_exactly(access.place.offset, layout.alignment) ||
          !std::all_of(access.place.strides.begin(), access.place.strides.end(), is_aligned))) {
    layout.alignment /= 2;
  }
  return layout;
}

class OpSpecifier {
 public:
  OpSpecifier(const ModelPlan& plan, const ModelStep& step) : plan_(plan), step_(step) {}

  OpProblem problem(bool is_banded) {
    OpProblem problem;
    for (const Access& read : step_.reads) {
      problem.inputs.push_back(layout_of(plan_, read, is_banded));
      problem.bounds.push_back(bounds_of(read));
    }
    problem.output = layout_of(plan_, step_.write, is_banded);
    if (const auto* reduce = step_.node.as<ir::Reduce>()) {
      problem.reducer = reduce->reducer;
      for (const ir::Dim& extent : reduce->extents) problem.extents.push_back(local(extent));
      problem.term = local(reduce->term);
    }
    problem.finish = local(ir::formulas_of(step_.node).back());
    problem.is_fast = step_.is_fast;
    problem.typical = ir::sizes_at(parameters, plan_.graph.typical);
    return problem;
  }

  FusedProblem fused_problem() {
    FusedProblem problem{step_.fused->work, {}, {}};
    const FusedContents contents = contents_of(problem.work);
    for (Formula* formula : contents.formulas) {
      if (formula->defined()) *formula = local(with_flat_loads(*formula));
    }
    for (ir::Dim* size : contents.sizes) *size = local(*size);
    for (const Access& read : step_.reads) problem.tensors.push_back(layout_of(plan_, read, false));
    problem.tensors.push_back(layout_of(plan_, step_.write, false));
    problem.typical = ir::sizes_at(parameters, plan_.graph.typical);
    return problem;
  }

  ir::Shape parameters;

 private:
  // The number of reads stands for the result.
  [[nodiscard]] std::size_t number_of(ir::ValueId value) const {
    const auto is_read = [&](const Access& read) { return read.value == value; };
    return std::find_if(step_.reads.begin(), step_.reads.end(), is_read) - step_.reads.begin();
  }

  [[nodiscard]] Formula with_flat_loads(Formula formula) const {
    return ir::transform(formula, [&](Formula part) {
      if (!part.is_load() || part->subject == kInnerTensor) return part;
      const std::size_t number = number_of(part->subject);
      const Access& access = number < step_.reads.size() ? step_.reads[number] : step_.write;
      Formula place = ir::size(0);
      for (std::size_t axis = 0; axis < access.shape.size(); ++axis) {
        // A stride that comes at run time still shows that vectors are aligned.
        const ir::Dim& stride = access.place.strides[axis];
        int factor = 8;
        while (!divide_exactly(stride, factor)) factor /= 2;
        place = place + part->arguments[axis] * ir::size(stride / factor) * factor;
      }
      return ir::load(part->subject, part->type, {place});
    });
  }

  ir::Dim local(const ir::Dim& dim) {
    if (dim.constant()) return dim;
    const auto number = std::find(parameters.begin(), parameters.end(), dim) - parameters.begin();
    if (number == static_cast<std::ptrdiff_t>(parameters.size())) parameters.push_back(dim);
    return ir::Dim::symbol(static_cast<int>(number));
  }

  // Built without simplifying, since a parameter need not be positive as a symbol is.
  Formula local(Formula formula) {
    std::map<Formula, Formula> changed;
    for (const Formula& part : ir::parts_of({formula})) {
      ir::Term term = *part.operator->();
      for (Formula& argument : term.arguments) argument = changed.at(argument);
      term.size = local(term.size);
      if (part.is_load() && part->subject != kInnerTensor)
        term.subject = static_cast<int>(number_of(part->subject));
      changed[part] = Formula(term);
    }
    return changed.at(formula);
  }

  ir::Shape bounds_of(const Access& read) {
    ir::Shape bounds(read.shape.size());
    for (const Formula& part : ir::parts_of(ir::formulas_of(step_.node))) {
      if (!part.is(ir::Operation::LoadOr) || part->subject != read.value) continue;
      for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
        const Formula at = part->arguments[axis];
        const bool passes_through = at.is(ir::Operation::Index) &&
                                    at->subject < static_cast<int>(step_.write.shape.size()) &&
                                    step_.write.shape[at->subject] == read.shape[axis];
        if (!passes_through && !at.is_constant(0)) bounds[axis] = local(read.shape[axis]);
      }
    }
    return bounds;
  }

  const ModelPlan& plan_;
  const ModelStep& step_;
};

LayerSpec layer_spec(const ModelPlan& plan, const ModelStep& step, const Plan& chosen,
                     bool is_banded) {
  LayerSpec spec{step.problem, chosen, {}, {}, layout_of(plan, step.write, false), {}};
  for (const Access& read : step.reads) spec.reads.push_back(layout_of(plan, read, false));
  spec.finish = ir::numbered_finish(*step.layer());
  spec.takes_strides = plan.takes_strides;
  spec.problem.weights_layout = WeightsLayout::OHWI;
  if (is_banded && !merges_pixels(step.problem, find_schedule(chosen.schedule)))
    spec.band = step.runs_along_columns() ? ir::kColumns : ir::kRows;
  return spec;
}

std::string text_of(Formula formula) {
  if (!formula.defined()) return {};
  std::string text =
      ir::formula_text(formula, [](ir::ValueId read) { return fmt::format("in{}", read); }) + " ";
  for (const Formula& part : ir::parts_of({formula}))
    text += static_cast<char>('0' + static_cast<int>(part->type));
  return text;
}

// A layer's sizes are in its Problem. Only channels and fixed strides reach its code from here.
std::string text_of(const std::vector<TensorLayout>& reads, const TensorLayout& output,
                    bool of_layer) {
  std::vector<TensorLayout> all = reads;
  all.push_back(output);
  std::string text;
  for (const TensorLayout& layout : all) {
    text += fmt::format("\n{}/{}", name_of(layout.type), layout.alignment);
    for (std::size_t axis = 0; axis < layout.sizes.size(); ++axis) {
      const Measure& size = layout.sizes[axis];
      const Measure& stride = layout.strides[axis];
      if (!of_layer || axis == ir::kChannels)
        text += fmt::format(" {}{}{}", size.typical, size.is_fixed ? "" : "?",
                            layout.is_banded[axis] ? "b" : "");
      text += fmt::format(" *{}{}", stride.is_fixed || !of_layer ? stride.typical : 0,
                          stride.is_fixed ? "" : "?");
    }
  }
  return text;
}

std::string text_of(FusedProblem problem) {
  const FusedContents contents = contents_of(problem.work);
  std::string text = fmt::format("{} {} {}", problem.work.index(), fmt::join(contents.numbers, ","),
                                 fmt::join(problem.typical, ","));
  for (const Formula* formula : contents.formulas) text += "\n" + text_of(*formula);
  for (const ir::Dim* size : contents.sizes) text += " " + size->text();
  for (const TensorLayout& tensor : problem.tensors)
    text += fmt::format(" {}/{}", name_of(tensor.type), tensor.alignment);
  return text;
}

}  // namespace

std::string KernelSpec::key() const {
  if (const auto* fused = std::get_if<FusedProblem>(&work))
    return fmt::format("fused {} {}", schedule, text_of(*fused));
  if (const auto* pack = std::get_if<PackSpec>(&work)) {
    return fmt::format("pack {} {}\n{}\n{}", schedule, pack->takes_strides,
                       to_json_text(pack->problem), to_text(to_settings(pack->format)));
  }
  if (const auto* layer = std::get_if<LayerSpec>(&work)) {
    return fmt::format("layer {} {} {} {}\n{}\n{}\n{}{}", schedule, layer->takes_strides,
                       layer->has_assertions, layer->band ? int{*layer->band} : -1,
                       to_json_text(layer->problem), to_text(to_settings(layer->plan)),
                       text_of(layer->finish), text_of(layer->reads, layer->output, true));
  }
  const auto& op = std::get<OpProblem>(work);
  std::string text =
      fmt::format("operation {} {} {} {} {}\n{}\n{}{}\n", schedule, op.is_fast,
                  op.reducer ? static_cast<int>(*op.reducer) : -1, ir::shape_text(op.extents),
                  ir::shape_text({op.typical.begin(), op.typical.end()}), text_of(op.term),
                  text_of(op.finish), text_of(op.inputs, op.output, false));
  for (const ir::Shape& bounds : op.bounds) text += ir::shape_text(bounds);
  if (const auto& f = op.fixed_format)
    text +=
        fmt::format(" fixed {} {} {} {}", f->parted_axis, f->parts, f->is_scaled, f->right_side);
  return text;
}

StepKernel step_kernel(const ModelPlan& plan, const ModelStep& step, std::size_t variant,
                       bool is_banded) {
  if (step.layer() != nullptr) {
    return {{step.plans[variant].schedule, layer_spec(plan, step, step.plans[variant], is_banded)},
            {}};
  }
  const bool needs_fast = step.is_fast && find_schedule(plan.variants.back()).has_fast_products();
  const auto serves = [&](const Schedule& schedule) {
    return needs_fast ? schedule.has_fast_products() : schedule.schedules_operations();
  };
  while (!serves(find_schedule(plan.variants.at(variant)))) ++variant;
  OpSpecifier specifier(plan, step);
  if (step.fused) {
    const FusedProblem problem = specifier.fused_problem();
    return {{plan.variants[variant], problem}, specifier.parameters};
  }
  OpProblem problem = specifier.problem(is_banded);
  if (plan.recipe) problem.fixed_format = fixed_format(plan, step);
  return {{plan.variants[variant], problem}, specifier.parameters};
}

// Targets put different steps in bands, so those must not count.
OpFormat fixed_format(const ModelPlan& plan, const ModelStep& step) {
  if (step.reduction) return *step.reduction;
  OpFormat format;
  find_schedule(kYardstick).choose_format(OpSpecifier(plan, step).problem(false), format);
  return format;
}

KernelSpec pack_kernel(const ModelPlan& plan, const ModelStep& step, std::size_t variant) {
  Problem problem = step.problem;
  if (plan.takes_strides) problem.name = "layer";
  // Only bytes fold the input's zero point into the bias, so other layers can share a packer.
  if (is_quantized(problem.dtype) && !plan.takes_strides && !step.raw_weights &&
      !multiplies_bytes(step.plans[variant].format.arithmetic))
    problem.quantization.input_zero_point = 0;
  // A convolution's packed weights do not depend on where its window goes.
  if (problem.op == Op::Conv) {
    for (Axis* axis : {&problem.height, &problem.width})
      *axis = {axis->span(), false, axis->kernel, axis->stride, axis->dilation};
    problem.batch = 1;
    problem.dynamic_batch = false;
  }
  return {step.plans[variant].schedule,
          PackSpec{problem, step.plans[variant].format, plan.takes_strides}};
}

}  // namespace convc
