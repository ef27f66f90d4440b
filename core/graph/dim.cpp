#include "core/graph/dim.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>
#include <tuple>

#include "core/support/error.h"
#include "runtime/src/reals.h"

namespace convc::ir {
namespace {

using Kind = Dim::Atom::Kind;

// Real models stay under twenty.
constexpr std::size_t kMostTerms = 4096;

std::deque<Dim::Atom>& atoms() {
  static std::deque<Dim::Atom> all;
  return all;
}

std::int64_t checked(__int128_t value) {
  if (value > INT64_MAX || value < -INT64_MAX) throw InputError("a size exceeds 2^63 - 1");
  return static_cast<std::int64_t>(value);
}

std::pair<double, double> range_of(const Dim& dim) {
  std::pair<double, double> sum{0, 0};
  for (const auto& [monomial, coefficient] : dim.terms()) {
    std::pair<double, double> range{coefficient, coefficient};
    for (const int number : monomial) {
      const Dim::Atom& atom = Dim::atom(number);
      range = std::minmax({range.first * atom.lowest, range.first * atom.highest,
                           range.second * atom.lowest, range.second * atom.highest});
    }
    sum = {sum.first + range.first, sum.second + range.second};
  }
  return sum;
}

std::int64_t evaluate(const Dim& dim, const Symbols& symbols, std::map<int, std::int64_t>& known) {
  const auto value_of = [&](int number) {
    if (const auto found = known.find(number); found != known.end()) return found->second;
    const Dim::Atom& atom = Dim::atom(number);
    const std::int64_t a = evaluate(atom.a, symbols, known);
    if (atom.kind == Kind::Symbol) return symbols.at(a);
    const std::int64_t b = evaluate(atom.b, symbols, known);
    if (atom.kind == Kind::Real)
      return known[number] = convc_rt_calculate_real(atom.operation, a, b);
    return known[number] = atom.kind == Kind::Minimum ? std::min(a, b) : divide_down(a, b);
  };
  std::int64_t sum = 0;
  for (const auto& [monomial, coefficient] : dim.terms()) {
    std::int64_t product = coefficient;
    for (const int number : monomial) product = checked(__int128_t{product} * value_of(number));
    sum = checked(__int128_t{sum} + product);
  }
  return sum;
}

Dim replaced(const Dim& dim, const std::map<int, Dim>& values, std::map<int, Dim>& known) {
  const auto value_of = [&](const Dim::Atom& atom) {
    if (atom.kind == Kind::Symbol) {
      const auto symbol = static_cast<int>(*atom.a.constant());
      return values.count(symbol) > 0 ? values.at(symbol) : Dim::symbol(symbol);
    }
    const Dim a = replaced(atom.a, values, known), b = replaced(atom.b, values, known);
    if (atom.kind == Kind::Real) return Dim::real(atom.operation, a, b);
    return atom.kind == Kind::Minimum ? min(a, b) : a / b;
  };
  Dim sum;
  for (const auto& [monomial, coefficient] : dim.terms()) {
    Dim product = coefficient;
    for (const int number : monomial) {
      if (known.count(number) == 0) known.emplace(number, value_of(Dim::atom(number)));
      product = product * known.at(number);
    }
    sum = sum + product;
  }
  return sum;
}

std::string print(const Dim& dim, const std::vector<std::string>& names, int depth);

std::string real_text(const Dim::Atom& atom, const std::vector<std::string>& names, int depth) {
  const auto operand = [&](const Dim& part) {
    const auto bits = part.constant();
    return bits ? fmt::format("{:.7g}", convc_rt_real_value(*bits)) : print(part, names, depth - 1);
  };
  if (atom.operation == CONVC_RT_REAL_OF_WHOLE || atom.operation == CONVC_RT_REAL_ROUNDED)
    return print(atom.a, names, depth);
  if (atom.operation == CONVC_RT_REAL_FLOOR) return fmt::format("floor({})", operand(atom.a));
  if (atom.operation == CONVC_RT_REAL_MINIMUM)
    return fmt::format("min({}, {})", operand(atom.a), operand(atom.b));
  return fmt::format("({}{}{})", operand(atom.a), "+*/"[atom.operation - CONVC_RT_REAL_SUM],
                     operand(atom.b));
}

// Nested atoms can double the text at each level, so the deepest are left out.
std::string print(const Dim& dim, const std::vector<std::string>& names, int depth) {
  if (depth == 0 && !dim.constant()) return "...";
  const auto atom_text = [&](const Dim::Atom& atom) {
    if (atom.kind == Kind::Symbol) {
      const auto index = static_cast<std::size_t>(*atom.a.constant());
      return index < names.size() ? names[index] : fmt::format("s{}", index);
    }
    if (atom.kind == Kind::Real) return real_text(atom, names, depth);
    const auto operand = [&](const Dim& part) {
      const std::string text = print(part, names, depth - 1);
      const bool simple = part.constant() || part.as_symbol() || atom.kind == Kind::Minimum;
      return simple ? text : "(" + text + ")";
    };
    return atom.kind == Kind::Minimum ? fmt::format("min({}, {})", operand(atom.a), operand(atom.b))
                                      : fmt::format("({}/{})", operand(atom.a), operand(atom.b));
  };
  std::string text;
  for (auto term = dim.terms().rbegin(); term != dim.terms().rend(); ++term) {
    std::vector<std::string> factors;
    if (term->first.empty() || std::abs(term->second) != 1) {
      factors.push_back(std::to_string(std::abs(term->second)));
    }
    for (auto number = term->first.rbegin(); number != term->first.rend(); ++number) {
      factors.push_back(atom_text(Dim::atom(*number)));
    }
    if (term->second < 0 || !text.empty()) text += term->second < 0 ? "-" : "+";
    text += fmt::format("{}", fmt::join(factors, "*"));
  }
  return text.empty() ? "0" : text;
}

}  // namespace

std::int64_t divide_down(std::int64_t value, std::int64_t divisor) {
  if (divisor == 0) return 0;
  return value / divisor - (value % divisor != 0 && (value < 0) != (divisor < 0) ? 1 : 0);
}

Dim::Dim(std::int64_t value) {
  if (value != 0) terms_[{}] = std::max(value, -INT64_MAX);
}

Dim Dim::term(Monomial monomial, std::int64_t coefficient) {
  Dim result;
  if (coefficient != 0) result.terms_[std::move(monomial)] = coefficient;
  return result;
}

Dim Dim::of(const Atom& atom) {
  if (atom.lowest == atom.highest) return static_cast<std::int64_t>(atom.lowest);
  static std::map<std::tuple<Kind, int, Dim, Dim>, int> numbers;
  const auto [entry, is_new] = numbers.try_emplace({atom.kind, atom.operation, atom.a, atom.b},
                                                   static_cast<int>(atoms().size()));
  if (is_new) {
    std::set<int>& symbols = atoms().emplace_back(atom).symbols = atom.a.symbols();
    symbols.merge(atom.b.symbols());
    if (atom.kind == Kind::Symbol) symbols.insert(static_cast<int>(*atom.a.constant()));
  }
  return term({entry->second}, 1);
}

Dim Dim::symbol(int index) {
  return of({Kind::Symbol, index, 0, 0, INT_MAX});
}

Dim Dim::real(int operation, const Dim& a, const Dim& b) {
  if (a.constant() && b.constant())
    return convc_rt_calculate_real(operation, *a.constant(), *b.constant());
  const double reach = operation == CONVC_RT_REAL_FLOOR ? 0x1p62 : 0x1p63;
  // Bits that are not negative are those of a number that is not, and no operation changes that.
  const bool is_unsigned = a.lowest() >= 0 && b.lowest() >= 0;
  return of({Kind::Real, a, b, is_unsigned ? 0 : -reach, reach, operation});
}

const Dim::Atom& Dim::atom(int number) {
  return atoms()[number];
}

std::optional<std::int64_t> Dim::constant() const {
  if (terms_.empty()) return 0;
  if (!terms_.rbegin()->first.empty()) return std::nullopt;
  return terms_.begin()->second;
}

std::optional<int> Dim::as_symbol() const {
  if (terms_.size() != 1) return std::nullopt;
  const auto& [monomial, coefficient] = *terms_.begin();
  if (coefficient != 1 || monomial.size() != 1 || atom(monomial[0]).kind != Kind::Symbol) return {};
  return static_cast<int>(*atom(monomial[0]).a.constant());
}

std::int64_t Dim::at(const Symbols& symbols) const {
  std::map<int, std::int64_t> known;
  return evaluate(*this, symbols, known);
}

double Dim::lowest() const {
  return range_of(*this).first;
}

double Dim::highest() const {
  return range_of(*this).second;
}

std::set<int> Dim::symbols() const {
  std::set<int> all;
  for (const auto& term : terms_) {
    for (const int number : term.first)
      all.insert(atom(number).symbols.begin(), atom(number).symbols.end());
  }
  return all;
}

Dim Dim::with(const std::map<int, Dim>& values) const {
  std::map<int, Dim> known;
  return replaced(*this, values, known);
}

std::string Dim::text(const std::vector<std::string>& names) const {
  return print(*this, names, 4);
}

Dim operator+(const Dim& a, const Dim& b) {
  Dim sum = a;
  for (const auto& [monomial, coefficient] : b.terms_) {
    std::int64_t& total = sum.terms_[monomial];
    total = checked(__int128_t{total} + coefficient);
    if (total == 0) sum.terms_.erase(monomial);
  }
  return sum;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.terms_.size() * b.terms_.size() > kMostTerms) {
    throw InputError(fmt::format("a size has more than the limit of {} terms", kMostTerms));
  }
  Dim product;
  for (const auto& [left, factor] : a.terms_) {
    for (const auto& [right, other] : b.terms_) {
      Dim::Monomial both(left.size() + right.size());
      if (both.size() > 64) throw InputError("a size has more than the limit of 64 factors");
      std::merge(left.begin(), left.end(), right.begin(), right.end(), both.begin(),
                 std::greater<>());
      product = product + Dim::term(both, checked(__int128_t{factor} * other));
    }
  }
  return product;
}

// Long division, by leading terms.
std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  if (b.terms_.empty()) return std::nullopt;
  const auto& [divisor, scale] = *b.terms_.rbegin();
  Dim quotient;
  for (Dim rest = a; !rest.terms_.empty();) {
    const auto& [leading, coefficient] = *rest.terms_.rbegin();
    Dim::Monomial left;
    std::set_difference(leading.begin(), leading.end(), divisor.begin(), divisor.end(),
                        std::back_inserter(left), std::greater<>());
    if (left.size() + divisor.size() != leading.size() || coefficient % scale != 0) return {};
    const Dim step = Dim::term(left, coefficient / scale);
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

Dim Dim::divided_by(std::int64_t divisor) const {
  // Multiples of the divisor move outside. A constant keeps its largest remainder, so that
  // dividing upwards, as strided layers do, adds no term.
  Dim whole;
  Dim rest;
  std::int64_t common = divisor;
  for (const auto& [monomial, coefficient] : terms_) {
    const std::int64_t outside =
        monomial.empty() || coefficient % divisor == 0 ? divide_down(coefficient, divisor) : 0;
    whole = whole + term(monomial, outside);
    rest = rest + term(monomial, coefficient - outside * divisor);
    if (!monomial.empty()) common = std::gcd(common, coefficient);
  }
  if (rest.constant()) return whole;
  if (common > 1) {
    for (auto& entry : rest.terms_) entry.second = divide_down(entry.second, common);
    return whole + (Dim() + rest).divided_by(divisor / common);
  }
  // (x / b + y) / d is (x + y * b) / (b * d).
  for (const auto& [monomial, coefficient] : rest.terms_) {
    if (coefficient != 1 || monomial.size() != 1) continue;
    const Atom& inner = atom(monomial[0]);
    if (inner.kind != Kind::Quotient || inner.b.constant().value_or(0) < 1) continue;
    return whole + (inner.a + (rest - term(monomial, 1)) * inner.b) / (inner.b * divisor);
  }
  const auto bound = [&](double value) { return std::floor(value / static_cast<double>(divisor)); };
  return whole + of({Kind::Quotient, rest, divisor, bound(rest.lowest()), bound(rest.highest())});
}

Dim operator/(const Dim& a, const Dim& b) {
  if (const auto exact = divide_exactly(a, b)) return *exact;
  if (const auto divisor = b.constant()) {
    if (*divisor == 0) return 0;
    return *divisor > 0 ? a.divided_by(*divisor) : (a * -1).divided_by(-*divisor);
  }
  const double reach = std::max(-a.lowest(), a.highest());
  const bool positive = a.lowest() >= 0 && b.lowest() >= 0;
  return Dim::of({Kind::Quotient, a, b, positive ? 0 : -reach, reach});
}

Dim min(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant()) return std::min(*a.constant(), *b.constant());
  if (a.highest() <= b.lowest()) return a;
  if (b.highest() <= a.lowest()) return b;
  const Dim excess = a - b;
  if (excess.highest() <= 0) return a;
  if (excess.lowest() >= 0) return b;
  return Dim::of({Kind::Minimum, std::min(a, b), std::max(a, b), std::min(a.lowest(), b.lowest()),
                  std::min(a.highest(), b.highest())});
}

Dim element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>());
}

std::vector<std::int64_t> sizes_at(const Shape& shape, const Symbols& symbols) {
  std::vector<std::int64_t> sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.at(symbols));
  return sizes;
}

std::string shape_text(const Shape& shape, const std::vector<std::string>& names) {
  std::vector<std::string> texts;
  for (const Dim& dim : shape) texts.push_back(dim.text(names));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

}  // namespace convc::ir
