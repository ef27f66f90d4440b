#include "tools/quantizer/quantizer.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/quantizer/choice.h"

namespace convc::quantizer {
namespace {

using Samples = std::vector<const Sample*>;

// The search aims a little lower, since the probe is not quite the model that is written.
constexpr double kAim = 0.95, kNearEnough = 0.96;
constexpr int kMostTrials = 6;
constexpr std::size_t kSearchSamples = 16, kHalfSamples = 4;
// F16 may take this much of the budget, which is a quarter of its square.
constexpr double kShareForHalves = 0.5;

// Kernels for fixed sizes are quicker to generate.
ImportOptions at_sizes_of(const std::vector<Sample>& samples, const SourceModel& model,
                          ImportOptions options, bool fixes_them) {
  const Names names = part_between(model, {}, {}).inputs;
  for (InputSizes* flags : {&options.shapes, &options.typical}) {
    if (flags->count("") > 0) flags->insert({names[0], flags->extract("").mapped()});
  }
  options.pictures.clear();
  if (fixes_them) options.typical.clear();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Sizes& sizes = options.examples[names[i]] = samples[0].inputs[i].sizes;
    const auto is_alike = [&](const Sample& each) { return each.inputs[i].sizes == sizes; };
    if (fixes_them && std::all_of(samples.begin(), samples.end(), is_alike))
      options.shapes[names[i]] = sizes;
  }
  return options;
}

class Search {
 public:
  Search(const Network& network, const Calibration& calibration, const std::vector<Sample>& samples,
         const Job& job, const Workshop& workshop, const ImportOptions& planned)
      : n_(network), calibration_(calibration), job_(job), workshop_(workshop), planned_(planned) {
    for (const Sample& sample : samples)
      (sample.is_held_back ? held_back_ : seen_).push_back(&sample);
  }

  Result run() {
    workshop_.on_stage("Measuring each layer's harm");
    probe_.emplace(n_, calibration_, true, workshop_);
    const Choice halves(n_, Form::Float, true);
    has_halves_ = worst(probe_->errors(halves, some_of(seen_, kHalfSamples))) <=
                  kShareForHalves * job_.budget;
    if (!has_halves_) probe_.emplace(n_, calibration_, false, workshop_);
    harms_ = probe_->harms(seen_);
    workshop_.on_stage(fmt::format("Choosing the layers for {}", job_.target.name));
    costs_ = costs_on(job_.target, n_, calibration_, planned_);
    fastest_ = choose(n_, harms_, costs_, has_halves_, HUGE_VAL);

    Choice choice = best_within(kAim * job_.budget);
    for (int attempt = 1;; ++attempt) {
      workshop_.on_stage("Checking the quantized model");
      Result result = checked(choice);
      const double error = std::max(worst(result.on_calibration), worst(result.on_held_back));
      if (error <= job_.budget) return result;
      if (choice == Choice(n_, Form::Float, false)) {
        throw InputError(
            fmt::format("{}: the budget of {} allows no 8-bit layer, and not even F32, whose own "
                        "rounding moves the outputs by {:.2g}",
                        job_.model_file, job_.budget, error));
      }
      // Ever more boldly, since each attempt is compiled.
      const double allowance =
          expected_error(n_, harms_, choice) * std::pow(kAim * job_.budget / error, attempt);
      if (choice == halves) has_halves_ = false;
      choice = choose(n_, harms_, costs_, has_halves_, attempt < kMostTrials ? allowance : 0);
    }
  }

 private:
  // Harms do not quite add up, and few samples measured them. So this finds the allowance at which
  // all the chosen roundings together reach the aim.
  Choice best_within(double aim) {
    Choice best(n_, Form::Float, has_halves_), last = best;
    double passes = 0, fails = HUGE_VAL, allowance = aim, error = 0;
    for (int trial = 0; trial < kMostTrials; ++trial) {
      const Choice choice = choose(n_, harms_, costs_, has_halves_, allowance);
      if (trial == 0 || !(choice == last)) error = probed(last = choice);
      if (error > aim) allowance = std::min(allowance, expected_error(n_, harms_, choice));
      (error <= aim ? passes : fails) = allowance;
      if (error <= aim) best = choice;
      if (error <= aim && (error > kNearEnough * aim || choice == fastest_)) break;
      if (passes > kNearEnough * fails) break;
      allowance *= std::clamp((1 + kNearEnough) / 2 * aim / error, 0.1, 4.0);
      if (allowance <= passes || allowance >= fails) allowance = (passes + fails) / 2;
    }
    return best;
  }

  [[nodiscard]] double probed(const Choice& choice) const {
    return std::max(worst(probe_->errors(choice, some_of(seen_, kSearchSamples))),
                    worst(probe_->errors(choice, some_of(held_back_, 2 * kSearchSamples))));
  }

  [[nodiscard]] Result checked(const Choice& choice) const {
    QdqModel qdq = qdq_model(n_, calibration_, choice);
    Result result{std::move(qdq.model)};
    Samples all = seen_;
    all.insert(all.end(), held_back_.begin(), held_back_.end());
    CompiledModel(result.model, workshop_)
        .run_each(
            "checking", static_cast<int>(all.size()),
            [&](int i) {
              return CompiledModel::Run{all[i]->inputs, all[i]->file};
            },
            [&](int i, const Arrays& outputs) {
              const bool is_new = all[i]->is_held_back;
              add_distances(outputs, all[i]->expected, (is_new ? held_back_ : seen_).size(),
                            is_new ? result.on_held_back : result.on_calibration);
            });
    result.calibration_samples = seen_.size();
    result.held_back_samples = held_back_.size();
    result.float_seconds = costs_.total;
    result.seconds = estimated_seconds(plan_plainly(result.model, planned_, job_.target));
    for (std::size_t i = 0; i < n_.layers.size(); ++i) {
      const Layer& layer = n_.layers[i];
      const Form form = choice.forms[i];
      const DType floats = qdq.is_half[i] ? DType::F16 : DType::F32;
      const double harm = std::hypot(worst(harms_.inputs[i]), worst(harms_.weights[i]));
      result.any_layer_gains = result.any_layer_gains || fastest_->forms[i] == Form::Bytes;
      result.any_layer_fits = result.any_layer_fits || (layer.site != kNone && harm < job_.budget);
      result.layers.push_back(
          {layer.node->label(), layer.node->op, form == Form::Bytes,
           form < Form::ByteWeights ? floats : DType::S8,
           form == Form::Bytes && !calibration_.grids[layer.site].factors.empty(),
           worst(harms_.inputs[i]),
           worst((form == Form::ByteWeights ? harms_.weights_alone : harms_.weights)[i]),
           costs_.in_floats[i], costs_.in_bytes[i]});
    }
    return result;
  }

  const Network& n_;
  const Calibration& calibration_;
  const Job& job_;
  const Workshop& workshop_;
  const ImportOptions& planned_;
  Samples seen_, held_back_;
  std::optional<Probe> probe_;
  bool has_halves_ = true;
  Harms harms_;
  Costs costs_;
  std::optional<Choice> fastest_;
};

}  // namespace

Result quantize_model(const SourceModel& model, const Job& job, Workshop workshop) {
  with_place(job.model_file, [&] { check_is_float(model); });
  std::vector<Sample> samples = read_samples(job.sample_files, model, job.model_file, workshop);
  const ImportOptions planned = at_sizes_of(samples, model, workshop.options, false);
  workshop.options = at_sizes_of(samples, model, workshop.options, true);
  const Network network = with_place(job.model_file, [&] { return Network(model, planned); });
  workshop.on_stage("Calibrating");
  const Calibration calibration = calibrate(network, samples, workshop);
  return Search(network, calibration, samples, job, workshop, planned).run();
}

}  // namespace convc::quantizer
