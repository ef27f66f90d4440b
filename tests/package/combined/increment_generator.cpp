#include <Halide.h>

// Parallel, so that it needs the parts of Halide's runtime that convc's archives replace.
class Increment : public Halide::Generator<Increment> {
 public:
  Input<Buffer<float, 1>> input{"input"};
  Output<Buffer<float, 1>> output{"output"};

  void generate() {
    const Var x;
    output(x) = input(x) + 1;
    output.parallel(x);
  }
};

HALIDE_REGISTER_GENERATOR(Increment, increment)
