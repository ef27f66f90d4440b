// A Dim is a size that may depend on the sizes of the model's inputs: a polynomial with whole
// coefficients over symbols, quotients, minima and floating-point results. Its form is canonical,
// so two branches that shrink an image alike get equal Dims. Unequal Dims may still be equal at run
// time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace convc::ir {

// The value of each symbol.
using Symbols = std::vector<std::int64_t>;

// Arithmetic throws InputError where a number leaves int64.
class Dim {
 public:
  struct Atom;
  using Monomial = std::vector<int>;  // the numbers of its atoms, in descending order

  Dim(std::int64_t value = 0);  // NOLINT(google-explicit-constructor): a number is a Dim
  // A size of an input, or a number that a run finds. It lies from 0 to 2^31 - 1.
  static Dim symbol(int index);
  // An operation of runtime/src/reals.h, whose real numbers are the bits of doubles.
  static Dim real(int operation, const Dim& a, const Dim& b = 0);
  static const Atom& atom(int number);

  [[nodiscard]] const std::map<Monomial, std::int64_t>& terms() const { return terms_; }
  [[nodiscard]] std::optional<std::int64_t> constant() const;
  [[nodiscard]] std::optional<int> as_symbol() const;
  [[nodiscard]] std::int64_t at(const Symbols& symbols) const;
  // No value of the symbols gives less, or more.
  [[nodiscard]] double lowest() const;
  [[nodiscard]] double highest() const;
  [[nodiscard]] std::set<int> symbols() const;
  // With these in place of some symbols.
  [[nodiscard]] Dim with(const std::map<int, Dim>& values) const;
  // Symbols without a name are called s0, s1 and so on.
  [[nodiscard]] std::string text(const std::vector<std::string>& names = {}) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b) { return a.terms_ == b.terms_; }
  friend bool operator!=(const Dim& a, const Dim& b) { return !(a == b); }
  friend bool operator<(const Dim& a, const Dim& b) { return a.terms_ < b.terms_; }

  // The quotient, where there is no remainder whatever the symbols are.
  friend std::optional<Dim> divide_exactly(const Dim& a, const Dim& b);
  // Rounds down. A divisor that turns out to be 0 gives 0.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);

 private:
  static Dim of(const Atom& atom);
  static Dim term(Monomial monomial, std::int64_t coefficient);
  [[nodiscard]] Dim divided_by(std::int64_t divisor) const;

  std::map<Monomial, std::int64_t> terms_;
};

struct Dim::Atom {
  enum class Kind : std::uint8_t { Symbol, Quotient, Minimum, Real };
  Kind kind = Kind::Symbol;
  Dim a, b;  // a symbol's index is `a`
  double lowest = 0, highest = 0;
  int operation = 0;  // of a Real
  std::set<int> symbols{};
};

Dim min(const Dim& a, const Dim& b);
std::optional<Dim> divide_exactly(const Dim& a, const Dim& b);
inline Dim max(const Dim& a, const Dim& b) {
  return min(a * -1, b * -1) * -1;
}
// 1 where it is above 0, and otherwise 0.
inline Dim is_positive(const Dim& a) {
  return min(max(a, 0), 1);
}
inline Dim divide_up(const Dim& a, const Dim& b) {
  return (a + b - 1) / b;
}

using Shape = std::vector<Dim>;

Dim element_count(const Shape& shape);
std::vector<std::int64_t> sizes_at(const Shape& shape, const Symbols& symbols);
// Such as "[1, 3, height, width]".
std::string shape_text(const Shape& shape, const std::vector<std::string>& names = {});

std::int64_t divide_down(std::int64_t value, std::int64_t divisor);

}  // namespace convc::ir
