#include "tools/quantizer/choice.h"

#include <algorithm>

namespace convc::quantizer {
namespace {

// Saving a share of the file is worth this much of saving that share of the time.
constexpr double kSizeWorth = 0.15;
// The cost model is not exact, and a layer that gains less may as well lose.
constexpr double kLeastSpeedUp = 1.1;
// What a layer's bytes add to the file: for each output a scale, and the nodes.
constexpr double kScaleBytes = 4, kNodeBytes = 80;
// An output of labels may show no harm from any one rounding, and yet some from all together.
constexpr double kLeastHarm = 1e-7;

// The layers of one site, or one table. Each is chosen as a whole, apart from the others.
struct Unit {
  int site = kNone;
  std::vector<int> layers;
};

struct Option {
  std::vector<Form> forms;  // of its unit's layers
  bool shares_bytes = false;
  Errors squares{};
  double seconds = 0, bytes = 0;
};

std::vector<Unit> units_of(const Network& network) {
  std::vector<Unit> units;
  for (const Site& site : network.sites)
    units.push_back({static_cast<int>(units.size()), site.layers});
  for (int i = 0; i < static_cast<int>(network.layers.size()); ++i) {
    if (network.layers[i].site == kNone) units.push_back({kNone, {i}});
  }
  return units;
}

void add_squares(const Errors& errors, Errors& squares, double share = 1) {
  squares.resize(errors.size());
  for (std::size_t i = 0; i < errors.size(); ++i)
    squares[i] += std::pow(share * std::max(errors[i], kLeastHarm), 2);
}

void add_harm(const Harms& harms, int layer, Form form, Errors& squares) {
  squares.resize(harms.weights[layer].size());
  if (form == Form::HalfWeights) add_squares(harms.weights_alone[layer], squares, kHarmOfHalves);
  if (form == Form::ByteWeights) add_squares(harms.weights_alone[layer], squares);
  if (form != Form::Bytes) return;
  add_squares(harms.inputs[layer], squares);
  add_squares(harms.weights[layer], squares);
}

class Chooser {
 public:
  Chooser(const Network& network, const Harms& harms, const Costs& costs, bool has_halves)
      : n_(network), harms_(harms), costs_(costs), has_halves_(has_halves) {
    for (const Layer& layer : n_.layers)
      float_bytes_ += 4.0 * static_cast<double>(layer.weights.values.size()) / layer.sharers;
  }

  // Takes the step that gains most for its harm, until none fits.
  Choice run(double allowance) {
    const std::vector<Unit> units = units_of(n_);
    std::vector<Option> held;
    std::vector<std::vector<Option>> offers;
    for (const Unit& unit : units) {
      held.push_back(priced(unit, {std::vector(unit.layers.size(), Form::Float)}));
      offers.push_back(steps_from(unit, held.back()));
    }
    Errors spent(n_.model.outputs.size());
    while (true) {
      std::tuple<double, std::size_t, const Option*> best{0, 0, nullptr};
      for (std::size_t u = 0; u < units.size(); ++u) {
        for (const Option& offer : offers[u]) {
          const double gain = (held[u].seconds - offer.seconds) / costs_.total +
                              kSizeWorth * (held[u].bytes - offer.bytes) / float_bytes_;
          const double worth = gain / price(spent, held[u], offer, allowance * allowance);
          if (worth > std::get<0>(best)) best = {worth, u, &offer};
        }
      }
      const auto [worth, u, offer] = best;
      if (offer == nullptr) break;
      for (std::size_t i = 0; i < spent.size(); ++i)
        spent[i] += offer->squares[i] - held[u].squares[i];
      held[u] = *offer;
      offers[u] = steps_from(units[u], held[u]);
    }
    Choice choice(n_, Form::Float, has_halves_);
    for (std::size_t u = 0; u < units.size(); ++u) {
      for (std::size_t i = 0; i < units[u].layers.size(); ++i)
        choice.forms[units[u].layers[i]] = held[u].forms[i];
      if (held[u].shares_bytes) choice.shares_bytes[units[u].site] = true;
    }
    return choice;
  }

 private:
  // An output's error costs more the nearer it is to the limit, and infinitely beyond it.
  static double price(const Errors& spent, const Option& held, const Option& offer, double limit) {
    double price = 1e-30;
    const double fullest = std::max(worst(spent), 1e-30);
    for (std::size_t i = 0; i < spent.size(); ++i) {
      const double more = offer.squares[i] - held.squares[i];
      if (!(spent[i] + more < limit)) return HUGE_VAL;
      price += std::max(more, 0.0) * std::min((spent[i] + more) / fullest, 1.0);
    }
    return price;
  }

  [[nodiscard]] Option priced(const Unit& unit, Option option) const {
    std::size_t byte_readers = 0;
    for (std::size_t i = 0; i < unit.layers.size(); ++i) {
      const int number = unit.layers[i];
      const Form form = option.forms[i];
      const Layer& layer = n_.layers[number];
      const double count = static_cast<double>(layer.weights.values.size()) / layer.sharers;
      const double extra = kNodeBytes + kScaleBytes * static_cast<double>(layer.weights.scales());
      add_harm(harms_, number, form, option.squares);
      byte_readers += form == Form::Bytes ? 1 : 0;
      option.seconds +=
          form == Form::Bytes ? kLeastSpeedUp * costs_.in_bytes[number] : costs_.in_floats[number];
      option.bytes += form < Form::ByteWeights
                          ? count * (has_halves_ || form == Form::HalfWeights ? 2 : 4)
                          : count + extra * (form == Form::Bytes ? 2 : 1);
    }
    if (byte_readers == 0) return option;
    const Site& site = n_.sites[unit.site];
    if (option.shares_bytes) add_squares(harms_.sharing[unit.site], option.squares);
    const bool keeps_floats =
        byte_readers < unit.layers.size() || (site.can_share() && !option.shares_bytes);
    option.seconds += (keeps_floats ? costs_.beside : costs_.instead)[unit.site];
    return option;
  }

  // One layer goes further, or all of them do.
  [[nodiscard]] std::vector<Option> steps_from(const Unit& unit, const Option& held) const {
    std::vector<Option> offers;
    const auto offer = [&](const std::vector<Form>& forms, bool shares, bool must_save_time) {
      if (forms == held.forms && shares == held.shares_bytes) return;
      Option option = priced(unit, {forms, shares});
      if (!must_save_time || option.seconds < held.seconds) offers.push_back(std::move(option));
    };
    for (std::size_t i = 0; i < unit.layers.size(); ++i) {
      for (const Form form : {Form::HalfWeights, Form::ByteWeights, Form::Bytes}) {
        if (form <= held.forms[i] || (form == Form::Bytes && unit.site == kNone)) continue;
        std::vector<Form> forms = held.forms;
        forms[i] = form;
        offer(forms, false, form == Form::Bytes);
      }
    }
    if (unit.site == kNone || held.shares_bytes) return offers;
    const std::vector<Form> all(unit.layers.size(), Form::Bytes);
    offer(all, false, true);
    if (n_.sites[unit.site].can_share()) offer(all, true, true);
    return offers;
  }

  const Network& n_;
  const Harms& harms_;
  const Costs& costs_;
  bool has_halves_;
  double float_bytes_ = 0;
};

}  // namespace

Choice choose(const Network& network, const Harms& harms, const Costs& costs, bool has_halves,
              double allowance) {
  return Chooser(network, harms, costs, has_halves).run(allowance);
}

double expected_error(const Network& network, const Harms& harms, const Choice& choice) {
  Errors squares;
  for (int i = 0; i < static_cast<int>(network.layers.size()); ++i)
    add_harm(harms, i, choice.forms[i], squares);
  for (std::size_t i = 0; i < network.sites.size(); ++i) {
    if (choice.shares_bytes[i]) add_squares(harms.sharing[i], squares);
  }
  return std::sqrt(worst(squares));
}

}  // namespace convc::quantizer
