#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"
#include "tools/cli/subcommand.h"
#include "tools/harness/difference.h"

namespace convc {
namespace {

void print_report(const Array& a, const Array& b, const Difference& found) {
  const auto element = [&](std::int64_t index) {
    const int digits = a.dtype == DType::F16 && b.dtype == DType::F16 ? 5 : 10;
    return fmt::format("{0}: {1:.{3}g} against {2:.{3}g}", position_text(a, index), a.get(index),
                       b.get(index), digits);
  };
  fmt::print("shape [{}], {} against {}\n", fmt::join(a.sizes, ", "), name_of(a.dtype),
             name_of(b.dtype));
  fmt::print("largest distance: {} ULP of {}{}\n", found.largest_ulp, name_of(found.dtype),
             found.largest_ulp > 0 ? ", at " + element(found.largest_at) : "");
  fmt::print("elements that differ: {} of {}, {} by more than one step\n",
             found.differing + found.non_finite, a.count(), found.over_one_ulp + found.non_finite);
  fmt::print("relative L2 error: {:.3g}\n", found.errors.relative().l2);
  fmt::print("largest error: {:.3g}, or {:.3g} of the largest value\n",
             found.errors.largest_absolute(), found.errors.relative().largest);
  fmt::print("elements where NaN or infinity differ: {}\n", found.non_finite);
  for (const std::int64_t index : found.first_non_finite) fmt::print("  {}\n", element(index));
}

class Diff : public Subcommand {
 public:
  Usage usage() override {
    return {"diff",
            "Report how two NumPy files differ, in ULP and relative error",
            "convc diff phone.npy desktop.npy --max-ulp 1",
            {{"A", &first_, "FILE", "The array to judge"},
             {"B", &second_, "FILE", "The array that errors are relative to"},
             {"--max-ulp", &max_ulp_, "N", "Fail beyond this, or where NaN or infinity differ"}}};
  }

  void execute() override {
    const Array a = read_npy(first_);
    const Array b = read_npy(second_);
    Difference found;
    try {
      found = difference(a, b);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} and {}: {}", first_, second_, error.what()));
    }
    print_report(a, b, found);
    if (max_ulp_ >= 0 && (found.largest_ulp > max_ulp_ || found.non_finite > 0)) {
      throw RunError(fmt::format("the arrays differ by more than --max-ulp {}", max_ulp_));
    }
  }

 private:
  std::string first_;
  std::string second_;
  int max_ulp_ = -1;
};

}  // namespace

std::unique_ptr<Subcommand> diff_command() {
  return std::make_unique<Diff>();
}

}  // namespace convc
