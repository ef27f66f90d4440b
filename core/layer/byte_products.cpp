#include "core/layer/byte_products.h"

#include <algorithm>

namespace convc {

int reach_of(DType type, int zero_point) {
  return std::max(zero_point - lowest_of(type), highest_of(type) - zero_point);
}

double largest_product(const Problem& problem) {
  int weight = 0;
  for (const int zero_point : problem.quantization.weight_zero_points) {
    weight = std::max(weight, reach_of(problem.weights_dtype, zero_point));
  }
  return 1.0 * weight * reach_of(problem.dtype, problem.quantization.input_zero_point);
}

}  // namespace convc
