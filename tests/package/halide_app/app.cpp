// Compares the Generators' pipelines for layers.json with plain loops.
#include <HalideBuffer.h>

#include <cmath>
#include <cstdio>

using Buffer = Halide::Runtime::Buffer<float>;
using Pipeline = int(halide_buffer_t*, halide_buffer_t*, halide_buffer_t*, halide_buffer_t*);
extern "C" Pipeline direct, winograd, transposed;

namespace {

Buffer filled(const std::vector<int>& extents) {
  static int count = 0;
  Buffer buffer(extents);
  buffer.for_each_value([](float& value) { value = std::sin(static_cast<float>(++count)); });
  return buffer;
}

void check(const char* name, Pipeline* pipeline, int stride, int groups, bool is_transposed) {
  const int inputs = 6 / groups;
  const auto size = [&](int in) {
    return (is_transposed ? (in - 1) * stride : (in - 1) / stride) + 1;
  };
  Buffer input = filled({6, 11, 9, 2}), filter = filled({inputs, 3, 3, 10}), bias = filled({10});
  Buffer output = filled({10, size(11), size(9), 2}), expected = output.copy();
  expected.for_each_element([&](int c, int x, int y, int n) { expected(c, x, y, n) = bias(c); });

  // Each tap joins a position of the coarser image to one of the finer.
  const Buffer& coarse = is_transposed ? input : output;
  const Buffer& fine = is_transposed ? output : input;
  coarse.sliced(0).for_each_element([&](int x, int y, int n) {
    filter.for_each_element([&](int k, int tap_x, int tap_y, int c) {
      const int u = x * stride + tap_x - 1, v = y * stride + tap_y - 1;
      if (!fine.contains(0, u, v, n)) return;
      const int channel = c / (10 / groups) * inputs + k;
      float& sum = is_transposed ? expected(c, u, v, n) : expected(c, x, y, n);
      sum += filter(k, tap_x, tap_y, c) *
             (is_transposed ? input(channel, x, y, n) : input(channel, u, v, n));
    });
  });

  bool right = pipeline(input, filter, bias, output) == 0;
  output.for_each_value([&](float got, float want) { right &= std::abs(got - want) < 1e-3F; },
                        expected);
  std::printf("%s: %s\n", name, right ? "right" : "WRONG");
}

}  // namespace

int main() {
  check("direct", direct, 2, 2, false);
  check("winograd", winograd, 1, 1, false);
  check("transposed", transposed, 2, 1, true);
}
