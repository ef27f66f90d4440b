// Attention and its embedding of positions. Tensors are [batch, heads, positions, size] here.
#include <cmath>

#include "frontends/operators/convolutions.h"
#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

ValueId split_heads(Builder& b, ValueId value, std::int64_t heads) {
  const Shape shape = b.shape(value);
  if (shape.size() == 4) return value;
  if (heads < 1) throw InputError("with 3 axes, it needs its number of heads");
  b.require_equal(shape[2], shape[2] / heads * heads, "the size that it divides among its heads");
  return b.transpose(b.reshape(value, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

ValueId join_heads(Builder& b, ValueId value) {
  const Shape shape = b.shape(value);
  return b.reshape(b.transpose(value, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

ValueId after_past(const Operator& op, std::size_t past, ValueId value) {
  return op.has_input(past) ? concatenated(op.builder, {op.input(past), value}, 2) : value;
}

// The heads on the left come in groups, which each share one of those on the right.
ValueId multiply_heads(Builder& b, ValueId left, ValueId right) {
  const Shape a = b.shape(left), c = b.shape(right);
  b.require_equal(a[0], c[0], "the size of its batch");
  b.require(a[1], Requirement::Kind::AtLeast, c[1], "the number of its queries' heads");
  b.require_equal(a[1], a[1] / c[1] * c[1], "the number of its queries' heads");
  const ValueId grouped = b.reshape(left, {a[0], c[1], a[1] / c[1] * a[2], a[3]});
  return b.reshape(multiply(b, grouped, right), {a[0], a[1], a[2], c[3]});
}

// Without a `scale`, that is the inverse root of the size.
ValueId attention_scores(Builder& b, ValueId queries, ValueId keys, float scale) {
  const ValueId products = multiply_heads(b, queries, b.transpose(keys, {0, 1, 3, 2}));
  const DType type = b.type(products);
  const Formula usual =
      constant(type, 1) / of(Operation::Sqrt, cast(type, size(b.shape(queries)[3])));
  return b.map(b.shape(products),
               b.graph.element(products) *
                   (scale != 0 ? constant(type, scale) : b.graph.element(b.map({}, usual))));
}

// A softmax in which a row that is all masked gives zeros.
ValueId attention_weights(Builder& b, ValueId scores) {
  const Shape shape = b.shape(scores);
  const Formula all = total(b.type(scores)), score = b.graph.element(scores);
  const ValueId top = b.reduce_axes(Reducer::Max, shape, {3}, score,
                                    select(equal(all, -HUGE_VAL), constant(all->type, 0), all));
  const Formula power =
      b.graph.element(b.map(shape, of(Operation::Exp, score - b.graph.element(top))));
  const ValueId scale =
      b.reduce_axes(Reducer::Sum, shape, {3}, power,
                    constant(all->type, 1) / select(equal(all, 0), constant(all->type, 1), all));
  return b.map(shape, power * b.graph.element(scale));
}

// A mask may be shorter than the keys, and then hides the rest.
Formula mask_bias(const Operator& op, const Shape& shape) {
  Builder& b = op.builder;
  op.check_rank(3, 1, 4);
  const DType type = op.type(0);
  const Formula hidden = constant(type, -HUGE_VAL);
  Shape own = op.shape(3);
  const ValueId bias =
      b.map(own, op.type(3) == DType::Bool ? select(op.element(3), constant(type, 0), hidden)
                                           : cast(type, op.element(3)));
  if (own.back() == shape[3]) return b.spread(bias, shape);
  b.require(std::exchange(own.back(), shape[3]), Requirement::Kind::AtMost, shape[3],
            "the length of its mask");
  return b.spread(b.map(own, load_or(bias, type, indices(op.rank(3)), hidden)), shape);
}

Formula is_in_view(const Operator& op, const Shape& shape, const Dim& past) {
  Formula own = index(2) + size(past), is_seen = constant(DType::Bool, 1);
  if (op.has_input(6)) {
    const Formula given =
        op.builder.graph.element(op.builder.reshape(op.input(6), {shape[0]}), {index(0)});
    const Formula keys = cast(DType::S32, clamp(cast(DType::S64, given), 0, 0x1p30));
    own = index(2) + keys - size(shape[2]);
    is_seen = less(index(3), keys);
  }
  const int left = checked_int(op.integer("left_window_size", -1), -1, "left_window_size");
  const int right = op.integer("is_causal", 0) != 0
                        ? 0
                        : checked_int(op.integer("right_window_size", -1), -1, "right_window_size");
  if (left >= 0) is_seen = both(is_seen, at_most(own - index(3), left));
  return right >= 0 ? both(is_seen, at_most(index(3) - own, right)) : is_seen;
}

Results attention(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3, 4);
  for (const int input : {1, 2}) op.check_rank(input, op.rank(0));
  if (op.has_input(4) != op.has_input(5))
    throw InputError("it needs its past keys and values together");
  const ValueId queries = split_heads(b, op.input(0), op.integer("q_num_heads", 0));
  const ValueId keys =
      after_past(op, 4, split_heads(b, op.input(1), op.integer("kv_num_heads", 0)));
  const ValueId values =
      after_past(op, 5, split_heads(b, op.input(2), op.integer("kv_num_heads", 0)));
  Results stages = {attention_scores(b, queries, keys, op.real("scale", 0))};
  const Shape shape = b.shape(stages[0]);
  Formula score = b.graph.element(stages[0]);
  if (const float cap = op.real("softcap", 0); cap > 0)
    score = of(Operation::Tanh, score / cap) * cap;
  stages.push_back(b.map(shape, score));
  score = b.graph.element(stages[1]);
  if (op.has_input(3)) score = score + mask_bias(op, shape);
  const Formula is_seen = is_in_view(op, shape, op.has_input(4) ? op.shape(4)[2] : 0);
  stages.push_back(
      b.map(shape, is_seen.is_constant(1) ? score : select(is_seen, score, -HUGE_VAL)));
  stages.push_back(attention_weights(b, stages[2]));
  const ValueId result = multiply_heads(
      b, stages[3], b.map(b.shape(values), cast(op.type(0), b.graph.element(values))));
  const std::int64_t shown = op.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) throw InputError("its qk_matmul_output_mode must be from 0 to 3");
  return {op.rank(0) == 3 ? join_heads(b, result) : result, keys, values, stages[shown]};
}

// ONNX Runtime's masks begin with the keys' lengths, or with more axes are 0 where a key is hidden.
Formula is_unpadded(const Operator& op, const Shape& shape) {
  op.check_rank(4, 1, 3);
  Builder& b = op.builder;
  if (op.rank(4) == 1) {
    b.require(op.shape(4)[0], Requirement::Kind::AtLeast, shape[0], "the length of its mask");
    return less(index(3), cast(DType::S32, op.element(4, {index(0)})));
  }
  const ValueId mask = b.reshape(
      op.input(4), {op.shape(4)[0], 1, op.rank(4) == 3 ? op.shape(4)[1] : 1, op.shape(4).back()});
  return less(constant(op.type(4), 0), b.spread(mask, shape));
}

Results multi_head_attention(const Operator& op) {
  Builder& b = op.builder;
  const std::int64_t heads = op.integer("num_heads");
  Results parts;
  Dim biased = 0;
  for (int i = 0; i < 3; ++i) {
    // The three may be packed into the first, or the last two into the second.
    const int source = op.rank(0) == 5 ? 0 : i == 2 && op.rank(1) == 5 ? 1 : i;
    op.check_rank(source, 3, 5);
    ValueId part = split_heads(
        b,
        op.rank(source) == 5 ? b.transpose(row_of(b, op.input(source), 3, i - source), {0, 2, 1, 3})
                             : op.input(source),
        heads);
    const Shape shape = b.shape(part);
    if (op.has_input(3) && op.rank(source) != 4) {
      op.check_rank(3, 1);
      b.require(op.shape(3)[0], Requirement::Kind::AtLeast, biased + shape[1] * shape[3],
                "the length of its bias");
      part = b.map(shape, b.graph.element(part) +
                              op.element(3, {size(biased) + index(1) * size(shape[3]) + index(3)}));
    }
    biased = biased + shape[1] * shape[3];
    parts.push_back(i == 0 ? part : after_past(op, 5 + i, part));
  }
  const ValueId scores = attention_scores(b, parts[0], parts[1], op.real("scale", 0));
  const Shape shape = b.shape(scores);
  Formula score = b.graph.element(scores);
  if (op.has_input(5)) score = score + b.spread(op.input(5), shape);
  if (op.has_input(4))
    score = select(is_unpadded(op, shape), score, score + op.real("mask_filter_value", -10000));
  if (op.integer("unidirectional", 0) != 0) {
    // The last query sees all keys, also where there are more of those.
    const Formula own = index(2) + size(op.has_input(6) ? op.shape(6)[2] : 0);
    score = select(either(at_most(index(3), own), at_most(size(shape[2] - 1), index(2))), score,
                   -HUGE_VAL);
  }
  return {join_heads(b, multiply_heads(b, attention_weights(b, b.map(shape, score)), parts[2])),
          parts[1], parts[2]};
}

Results rotary_embedding(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3, 4);
  const ValueId input = split_heads(b, op.input(0), op.integer("num_heads", 0));
  const Shape shape = b.shape(input);
  const int asked = checked_int(op.integer("rotary_embedding_dim", 0), 0, "rotary_embedding_dim");
  const Dim half = (asked > 0 ? Dim(asked) : shape[3]) / 2;
  b.require(shape[3], asked > 0 ? Requirement::Kind::AtLeast : Requirement::Kind::Equal, half * 2,
            "the size of a head");
  const bool interleaves = op.integer("interleaved", 0) != 0;
  const Formula pair = interleaves ? floor_div(index(3), 2) : floor_mod(index(3), size(half));
  const auto angle = [&](std::size_t table) {
    op.check_rank(table, op.has_input(3) ? 2 : 3);
    b.require_equal(op.shape(table).back(), half, "the last size of its tables");
    const ValueId own =
        op.has_input(3) ? op.as("Gather", {op.input(table), op.input(3)})[0] : op.input(table);
    return at(b.spread(own, {shape[0], shape[2], half}), {index(0), index(2), pair});
  };
  const Formula is_first =
      interleaves ? less(floor_mod(index(3), 2), 1) : less(index(3), size(half));
  const Formula distance = size(interleaves ? 1 : half);
  const Formula partner = b.graph.element(
      input,
      {index(0), index(1), index(2), select(is_first, index(3) + distance, index(3) - distance)});
  const Formula cosine = angle(1);
  const Formula turned = b.graph.element(input) * cosine +
                         select(is_first, of(Operation::Neg, partner), partner) * angle(2);
  const ValueId first = b.map({shape[0], shape[1], shape[2], half * 2}, turned);
  const ValueId rest =
      b.map({shape[0], shape[1], shape[2], shape[3] - half * 2},
            b.graph.element(input, {index(0), index(1), index(2), index(3) + size(half * 2)}));
  const ValueId result = concatenated(b, {first, rest}, 3);
  return {op.rank(0) == 3 ? join_heads(b, result) : result};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", attention},
          {"RotaryEmbedding", rotary_embedding},
          {"com.microsoft.MultiHeadAttention", multi_head_attention}};
}

}  // namespace convc
