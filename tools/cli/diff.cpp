#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"
#include "tools/cli/commands.h"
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

}  // namespace

void diff(const Request& request) {
  const Array a = read_npy(request.path);
  const Array b = read_npy(request.other_path);
  const Difference found =
      with_place(request.path + " and " + request.other_path, [&] { return difference(a, b); });
  print_report(a, b, found);
  if (request.max_ulp >= 0 && (found.largest_ulp > request.max_ulp || found.non_finite > 0)) {
    throw RunError(fmt::format("the arrays differ by more than --max-ulp {}", request.max_ulp));
  }
}

}  // namespace convc
