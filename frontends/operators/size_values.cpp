#include "frontends/operators/size_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "core/graph/arithmetic.h"
#include "core/support/error.h"
#include "runtime/src/reals.h"

namespace convc {
namespace {

using ir::Dim;
using ir::Operation;
using Kind = ir::Requirement::Kind;

// The runtime's sizes saturate just beyond this.
constexpr std::int64_t kLargestComputed = (std::int64_t{1} << 62) - 1;
constexpr int kSingleDigits = 24, kHalfDigits = 11;

Dim real_number(double number) {
  return convc_rt_real_bits(number);
}
Dim real_sum(const Dim& a, const Dim& b) {
  return Dim::real(CONVC_RT_REAL_SUM, a, b);
}
Dim real_product(const Dim& a, const Dim& b) {
  return Dim::real(CONVC_RT_REAL_PRODUCT, a, b);
}
Dim real_negative(const Dim& a) {
  return real_product(a, real_number(-1));
}
Dim real_floor(const Dim& a) {
  return Dim::real(CONVC_RT_REAL_FLOOR, a);
}
Dim real_maximum(const Dim& a, const Dim& b) {
  return real_negative(Dim::real(CONVC_RT_REAL_MINIMUM, real_negative(a), real_negative(b)));
}

Dim is_less(const Dim& a, const Dim& b) {
  if (a.highest() < b.lowest()) return 1;
  return a.lowest() > b.highest() ? 0 : is_positive(b - a);
}

// A divisor of 0 gives 0.
Dim truncated(const Dim& over, const Dim& under) {
  if (const auto whole = divide_exactly(over, under)) return *whole;
  const auto by = [&](const Dim& divisor) {
    return max(over, 0) / divisor - max(over * -1, 0) / divisor;
  };
  return by(max(under, 0)) - by(max(under * -1, 0));
}

Ratio reduced(const Dim& over, const Dim& under) {
  if (const auto whole = divide_exactly(over, under)) return {*whole};
  return under.highest() < 0 ? Ratio{over * -1, under * -1} : Ratio{over, under};
}

// For a float, the simplest fraction that rounds to it, if one is simple.
std::optional<Ratio> ratio_of(double number) {
  if (!(std::abs(number) < 0x1p40)) return std::nullopt;
  if (number == std::trunc(number)) return Ratio{static_cast<std::int64_t>(number)};
  // The convergents of its continued fraction.
  std::array<double, 2> over = {0, 1};
  std::array<double, 2> under = {1, 0};
  for (double rest = number; under[1] < 0x1p26;) {
    const double whole = std::floor(rest);
    over = {over[1], whole * over[1] + over[0]};
    under = {under[1], whole * under[1] + under[0]};
    if (under[1] < 0x1p26 && static_cast<float>(over[1] / under[1]) == static_cast<float>(number)) {
      return Ratio{static_cast<std::int64_t>(over[1]), static_cast<std::int64_t>(under[1])};
    }
    rest = 1 / (rest - whole);
  }
  return std::nullopt;
}

// Whether two forms of a size are equal for thousands of values of each symbol, up to about 2^20.
bool agree(const Dim& plain, const Dim& exact, const ir::Symbols& typical) {
  constexpr std::int64_t kRun = 1024, kFarthest = 1 << 20;
  static std::map<std::tuple<Dim, Dim, ir::Symbols>, bool> verdicts;
  const auto [verdict, is_new] = verdicts.try_emplace({plain, exact, typical}, false);
  const std::int64_t usual = exact.at(typical);
  if (!is_new || plain.at(typical) != usual) return verdict->second;
  for (std::size_t symbol = 0; symbol < typical.size(); ++symbol) {
    ir::Symbols sizes = typical;
    const auto is_unused = [&](std::int64_t size) {
      sizes[symbol] = size;
      return exact.at(sizes) == usual && plain.at(sizes) == usual;
    };
    // A quotient of a size by itself is nearly constant, so a few sizes do not show that it is.
    bool is_idle = true;
    for (std::int64_t size = 1; size <= kRun / 4 && is_idle; ++size) is_idle = is_unused(size);
    if (is_idle && is_unused(kFarthest)) continue;
    for (std::int64_t first = 1; first < kFarthest; first += std::max(first / 2, kRun)) {
      for (sizes[symbol] = first; sizes[symbol] < first + kRun; ++sizes[symbol]) {
        const std::int64_t wanted = exact.at(sizes);
        if (std::abs(wanted) <= kFarthest && plain.at(sizes) != wanted) return false;
      }
    }
  }
  return verdict->second = true;
}

class Calculation {
 public:
  Calculation(ir::Formula part, const SizeValues& x, const ir::Symbols& typical)
      : part_(part), x_(x), a_(x.front()), b_(x.back()), typical_(typical) {
    for (const SizeValue& argument : x) {
      for (const ir::Requirement& assumption : argument.assumptions) assume(assumption);
    }
  }

  std::optional<SizeValue> result() {
    const bool takes_floats = is_floating(part_->arguments.back()->type);
    std::optional<SizeValue> value;
    if (part_.is(Operation::Select)) {
      value = selected(takes_floats);
    } else if (!is_floating(part_->type)) {
      const std::optional<Dim> whole = takes_floats ? whole_of_floats() : whole_of_integers();
      if (const auto fitting = whole ? fitted(*whole, takes_floats) : whole) value = {*fitting};
    } else if (!takes_floats) {
      value = {rounded(Dim::real(CONVC_RT_REAL_OF_WHOLE, a_.exact)), Ratio{a_.exact}};
    } else if (part_.is(Operation::Floor) || part_.is(Operation::Ceil) ||
               part_.is(Operation::Round)) {
      const Dim whole = made_whole(part_->operation);
      value = {Dim::real(CONVC_RT_REAL_OF_WHOLE, whole), Ratio{whole}};
    } else if (const std::optional<Dim> bits = real_result()) {
      value = {rounded(*bits),
               a_.ratio && b_.ratio ? unrounded(*a_.ratio, *b_.ratio) : std::nullopt};
    }
    if (value) value->assumptions = assumptions_;
    return value;
  }

 private:
  void assume(const ir::Requirement& added) {
    if (std::count(assumptions_.begin(), assumptions_.end(), added) == 0)
      assumptions_.push_back(added);
  }

  [[nodiscard]] Dim rounded(const Dim& bits) const {
    return part_->type == DType::F32 ? Dim::real(CONVC_RT_REAL_ROUNDED, bits, kSingleDigits) : bits;
  }

  [[nodiscard]] SizeValue selected(bool takes_floats) const {
    const Dim& choice = a_.exact;
    const SizeValue& yes = x_[1];
    if (choice.constant()) return choice == 0 ? b_ : yes;
    if (!takes_floats) return {b_.exact + choice * (yes.exact - b_.exact)};
    const auto share = [](const Dim& flag, const SizeValue& side) {
      return real_product(Dim::real(CONVC_RT_REAL_OF_WHOLE, flag), side.exact);
    };
    return {real_sum(share(choice, yes), share(1 - choice, b_))};
  }

  std::optional<Dim> whole_of_integers() {
    const Dim &a = a_.exact, &b = b_.exact;
    switch (part_->operation) {
      case Operation::Cast:
        return part_->type == DType::Bool ? is_less(a, 0) + is_less(0, a) : a;
      case Operation::Neg:
        return a * -1;
      case Operation::Abs:
        return max(a, a * -1);
      case Operation::Not:
        return 1 - a;
      case Operation::Add:
        return a + b;
      case Operation::Sub:
        return a - b;
      case Operation::And:
      case Operation::Mul:
        return a * b;
      case Operation::Div:
      case Operation::FloorDiv:
        // A Dim cancels common factors, which is wrong where they are 0.
        if (b.lowest() <= 0 && b.highest() >= 0 && b != 0)
          assume({max(b, b * -1), Kind::AtLeast, 1, "a divisor of sizes"});
        return part_.is(Operation::Div) ? truncated(a, b) : a / b;
      case Operation::Min:
        return min(a, b);
      case Operation::Or:
      case Operation::Max:
        return max(a, b);
      case Operation::Less:
        return is_less(a, b);
      case Operation::LessEqual:
        return 1 - is_less(b, a);
      case Operation::Equal:
        return 1 - is_less(a, b) - is_less(b, a);
      default:
        return std::nullopt;
    }
  }

  // Within the result's type.
  std::optional<Dim> fitted(const Dim& whole, bool saturates) {
    const DType type = part_->type;
    if (type == DType::Bool || (type == DType::S64 && whole.constant() && !saturates)) return whole;
    const auto low =
        static_cast<std::int64_t>(std::max<Number>(ir::least_of(type), -kLargestComputed));
    const auto high =
        static_cast<std::int64_t>(std::min<Number>(ir::greatest_of(type), kLargestComputed));
    const std::int64_t usual = whole.at(typical_);
    const bool has_room = usual >= low && usual <= high && size_of(type) > 1;
    if (!has_room) {
      if (is_wide_integer(type) || saturates) return std::nullopt;
      const std::int64_t period = high - low + 1;
      return whole - (whole - low) / period * period;
    }
    const char* const subject = "a size that the model computes in integers";
    if (whole.lowest() < static_cast<double>(low)) assume({whole, Kind::AtLeast, low, subject});
    if (whole.highest() > static_cast<double>(high) || whole.highest() >= 0x1p62)
      assume({whole, Kind::AtMost, high, subject});
    return whole;
  }

  Dim plainest(const Dim& exact, const std::optional<Dim>& plain) {
    if (exact.constant() || !plain || !agree(*plain, exact, typical_)) return exact;
    assume({exact, Kind::Equal, *plain,
            "a size that the model rounds in floats, and that only --shape can give here,"});
    return *plain;
  }

  // A Cast truncates.
  Dim made_whole(Operation rounding) {
    const Dim& bits = a_.exact;
    const Dim over = a_.ratio ? a_.ratio->over : 0, under = a_.ratio ? a_.ratio->under : 1;
    if (a_.ratio && under == 1 && bits == Dim::real(CONVC_RT_REAL_OF_WHOLE, over)) return over;
    const auto choose = [&](const Dim& exact, const Dim& plain) {
      return plainest(exact, a_.ratio ? std::optional(plain) : std::nullopt);
    };
    const Dim down = real_floor(bits), up = real_floor(real_negative(bits)) * -1;
    if (rounding == Operation::Floor) return choose(down, over / under);
    if (rounding == Operation::Ceil) return choose(up, divide_up(over, under));
    if (rounding == Operation::Cast)
      return choose(bits.lowest() >= 0 ? down : max(down, 0) + min(up, 0), truncated(over, under));
    constexpr double kRounder = 0x1.8p52;
    const Dim nearest = (over * 2 + under) / (under * 2);
    const Dim is_tie = 1 - is_positive(over * 2 + under - nearest * under * 2);
    return choose(
        real_floor(real_sum(real_sum(bits, real_number(kRounder)), real_number(-kRounder))),
        nearest - is_tie * (nearest - nearest / 2 * 2));
  }

  Dim is_below(const SizeValue& a, const SizeValue& b) {
    const Dim exact = is_positive(real_floor(real_sum(a.exact, real_negative(b.exact))) * -1);
    if (!a.ratio || !b.ratio) return exact;
    return plainest(exact, is_less(a.ratio->over * b.ratio->under, b.ratio->over * a.ratio->under));
  }

  std::optional<Dim> whole_of_floats() {
    if (part_.is(Operation::Quantize)) return std::nullopt;
    if (part_.is(Operation::Less)) return is_below(a_, b_);
    if (part_.is(Operation::LessEqual)) return 1 - is_below(b_, a_);
    if (part_.is(Operation::Equal)) return 1 - is_below(a_, b_) - is_below(b_, a_);
    if (part_->type != DType::Bool) return made_whole(Operation::Cast);
    const SizeValue zero = SizeValue::of(DType::F32, 0);
    return is_below(a_, zero) + is_below(zero, a_);
  }

  [[nodiscard]] std::optional<Dim> real_result() const {
    const Dim &a = a_.exact, &b = b_.exact;
    switch (part_->operation) {
      case Operation::Cast:
        return a;
      case Operation::ToHalf:
        return Dim::real(CONVC_RT_REAL_ROUNDED, a, kHalfDigits);
      case Operation::Neg:
        return real_negative(a);
      case Operation::Abs:
        return real_maximum(a, real_negative(a));
      case Operation::Add:
        return real_sum(a, b);
      case Operation::Sub:
        return real_sum(a, real_negative(b));
      case Operation::Mul:
        return real_product(a, b);
      case Operation::Div:
        return Dim::real(CONVC_RT_REAL_QUOTIENT, a, b);
      case Operation::Min:
        return Dim::real(CONVC_RT_REAL_MINIMUM, a, b);
      case Operation::Max:
        return real_maximum(a, b);
      default:
        return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<Ratio> unrounded(const Ratio& a, const Ratio& b) const try {
    const Dim left = a.over * b.under, right = b.over * a.under, under = a.under * b.under;
    switch (part_->operation) {
      case Operation::Neg:
        return Ratio{a.over * -1, a.under};
      case Operation::Abs:
        return Ratio{max(a.over, a.over * -1), a.under};
      case Operation::Add:
        return reduced(left + right, under);
      case Operation::Sub:
        return reduced(left - right, under);
      case Operation::Mul:
        return reduced(a.over * b.over, under);
      case Operation::Div:
        return b.over == 0 ? std::nullopt : std::optional(reduced(left, right));
      case Operation::Min:
        return reduced(min(left, right), under);
      case Operation::Max:
        return reduced(max(left, right), under);
      default:
        return a;
    }
  } catch (const InputError&) {
    return std::nullopt;  // its terms have grown too large
  }

  ir::Formula part_;
  const SizeValues& x_;
  const SizeValue &a_, &b_;
  const ir::Symbols& typical_;
  std::vector<ir::Requirement> assumptions_;
};

}  // namespace

SizeValue SizeValue::of(DType type, Number number) {
  if (is_floating(type))
    return {real_number(static_cast<double>(number)), ratio_of(static_cast<double>(number))};
  SizeValue value{static_cast<std::int64_t>(std::min<Number>(number, INT64_MAX))};
  // A Dim lacks the ends of the widest types. That suits a size, and any assumption keeps it out of
  // data.
  if (std::abs(number) > INT64_MAX) value.assumptions.emplace_back();
  return value;
}

std::optional<SizeValue> calculate_size(ir::Formula part, const SizeValues& arguments,
                                        const ir::Symbols& typical) {
  try {
    return Calculation(part, arguments, typical).result();
  } catch (const InputError&) {
    return std::nullopt;  // it leaves int64, so only a kernel can compute it
  }
}

}  // namespace convc
