// Shorthands for the passes that rewrite a lowered statement.
#pragma once

#include <Halide.h>

namespace convc {

// Replaces each node of one kind by what `rewrite` makes of it, from the innermost outwards.
template <typename Node>
class RewriteEach : public Halide::Internal::IRMutator {
 public:
  using Result = std::conditional_t<std::is_base_of_v<Halide::Internal::BaseExprNode, Node>,
                                    Halide::Expr, Halide::Internal::Stmt>;
  explicit RewriteEach(std::function<Result(const Node*)> rewrite) : rewrite_(std::move(rewrite)) {}

 private:
  using IRMutator::visit;

  Result visit(const Node* node) override {
    const Result mutated = IRMutator::visit(node);
    return rewrite_(mutated.template as<Node>());
  }

  std::function<Result(const Node*)> rewrite_;
};

inline Halide::Internal::Stmt with_body(const Halide::Internal::For* loop,
                                        const Halide::Internal::Stmt& body) {
  return Halide::Internal::For::make(loop->name, loop->min, loop->extent, loop->for_type,
                                     loop->partition_policy, loop->device_api, body);
}

// The loop's turn, counted from 0.
inline Halide::Expr index_of(const Halide::Internal::For* loop) {
  return Halide::Internal::Variable::make(Halide::Int(32), loop->name) - loop->min;
}

}  // namespace convc
