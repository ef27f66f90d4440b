// Real tensors that stand for integers.
//
// DequantizeLinear is a Map, which the Builder remembers, so that a product can take the integers
// instead. QuantizeLinear looks back through the nodes that made its input, and restates them on
// those integers. The real tensors in between are then unused. What takes their place needs only
// operations that every processor rounds alike.
#pragma once

#include <optional>

#include "frontends/operators/builder.h"

namespace convc {

ir::ValueId dequantize(Builder& b, ir::ValueId integers, const Scaling& scaling);
// The zero point has the result's type, which is U8 or S8.
ir::ValueId quantize(Builder& b, ir::ValueId real, const Scaling& scaling);

// A constant whose elements are all equal becomes a scalar.
ir::ValueId as_one_if_equal(Builder& b, ir::ValueId parameter);

// The scale or zero point that belongs to each element of a tensor of this shape.
ir::Formula parameter_at(Builder& b, ir::ValueId parameter, const Scaling& scaling,
                         const ir::Shape& shape);

// What a tensor was dequantized from, if that is bytes with one constant scale and zero point.
struct Bytes {
  ir::ValueId value = ir::kNoValue;
  float scale = 1;
  int zero_point = 0;
};
std::optional<Bytes> bytes_behind(const Builder& b, ir::ValueId real);

}  // namespace convc
