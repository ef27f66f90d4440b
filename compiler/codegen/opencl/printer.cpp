// Arithmetic is printed lane by lane, since GPUs are scalar within a work-item. Only loads and
// stores of adjacent elements keep their vectors.
#include "compiler/codegen/opencl/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <map>

#include "compiler/codegen/opencl/scalars.h"
#include "runtime/src/opencl/program.h"
#include "schedules/lowering.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)
using Lanes = std::vector<std::string>;

class Operands : public IRGraphVisitor {
 public:
  explicit Operands(const Expr& e) { e.accept(this); }
  std::vector<Expr> found;

 private:
  using IRGraphVisitor::include;
  void include(const Expr& operand) override { found.push_back(operand); }
};

class Printer : public IRVisitor {
 public:
  explicit Printer(const OpenclKernel& kernel) : kernel_(kernel) {}

  OpenclText print() {
    for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
      buffers_[kernel_.buffers[i]] = {kParameters[i], "__global", i < CONVC_RT_IMAGES, {}, false};
    }
    std::string ints;
    for (const std::string& name : kernel_.ints) {
      variables_.push(name, {fresh_name(name)});
      ints += fmt::format(",\n    int {}", variables_.get(name)[0]);
    }
    lower_intrinsics(kernel_.body).accept(this);

    Lanes parameters;
    std::string offsets;
    for (std::size_t i = 0; i < std::size(kParameters); ++i) {
      const Buffer buffer = i < kernel_.buffers.size() ? buffers_[kernel_.buffers[i]] : Buffer{};
      const bool may_alias = i == CONVC_RT_RESIDUAL || i == CONVC_RT_OUTPUT;
      parameters.push_back(fmt::format("__global {}{}* {}{}", buffer.written ? "" : "const ",
                                       buffer.type.empty() ? "char" : buffer.type,
                                       may_alias ? "" : "restrict ", kParameters[i]));
      if (buffer.is_image && !buffer.type.empty())
        offsets += fmt::format("  {0} += {0}_offset;\n", buffer.name);
    }
    return {fmt::format(
                "\n__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void {}(\n    {},\n"
                "    long input_offset, long residual_offset, long output_offset{}) {{\n{}{}{}}}\n",
                kernel_.work_group_size, kernel_.name, fmt::join(parameters, ",\n    "), ints,
                local_arrays_, offsets, text_),
            has_image_vectors_};
  }

 private:
  using IRVisitor::visit;

  static constexpr const char* kParameters[] = {"input", "residual",      "output",       "weights",
                                                "terms", "intermediate0", "intermediate1"};
  struct Buffer {
    std::string name;
    std::string space;  // empty for a private array
    bool is_image = false;
    std::string type;  // empty until it is used
    bool written = false;
  };

  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + "\n"; }

  void nested(const std::string& head, const Stmt& body) {
    line(head + " {");
    ++depth_;
    body.accept(this);
    --depth_;
    line("}");
  }

  std::string fresh_name(const std::string& halide_name) {
    std::string name =
        halide_name.substr(halide_name.size() - std::min<std::size_t>(halide_name.size(), 24));
    for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
    name.erase(0, name.find_first_not_of("_0123456789"));
    return fmt::format("{}_{}", name.empty() ? "t" : name, names_++);
  }

  // Under a guard nothing may be computed early, so there the text stands for itself.
  std::string named(const std::string& type, const std::string& value,
                    const std::string& name = {}) {
    if (guarded_ || value.find_first_of(" ([") == std::string::npos) return value;
    std::string fresh = fresh_name(name);
    line(fmt::format("{} {} = {};", type, fresh, value));
    return fresh;
  }

  Lanes named(const Expr& e, const std::string& name = {}) {
    Lanes lanes = lanes_of(e);
    for (std::string& lane : lanes) lane = named(opencl_type(e.type()), lane, name);
    return lanes;
  }

  // How a load or a store reaches memory: by one vector at `address`, or else by `elements`.
  struct Access {
    std::string vector_type, address;
    bool aligned = false;
    Lanes elements, conditions;
  };

  template <typename Node>
  Access access(const Node* node, Halide::Type type) {
    Buffer& buffer = buffers_.at(node->name);
    buffer.type = opencl_type(type);
    const int lanes = type.lanes();
    const Expr base = strided_ramp_base(node->index);
    Access result;
    if (!is_const_one(node->predicate)) result.conditions = lanes_of(node->predicate);
    if (base.defined() && (lanes == 2 || lanes == 4) && !buffer.space.empty() && !guarded_ &&
        result.conditions.empty()) {
      has_image_vectors_ = has_image_vectors_ || buffer.is_image;
      result.vector_type = buffer.type + std::to_string(lanes);
      result.address = fmt::format("{} + {}", buffer.name, lanes_of(base)[0]);
      const auto is_multiple = [&](const ModulusRemainder& known) {
        return known.modulus % lanes == 0 && known.remainder % lanes == 0;
      };
      result.aligned =
          (is_multiple(node->alignment) || is_multiple(modulus_remainder(base, alignments_))) &&
          (!buffer.is_image || kernel_.images_aligned);
      if (result.aligned) {
        result.address =
            fmt::format("*({} {}*)({})", buffer.space, result.vector_type, result.address);
      }
      return result;
    }
    for (const std::string& index : lanes_of(node->index)) {
      result.elements.push_back(fmt::format("{}[{}]", buffer.name, index));
    }
    return result;
  }

  Lanes lanes_of_load(const Load* load) {
    const int count = load->type.lanes();
    const Access from = access(load, load->type);
    Lanes lanes = from.elements;
    if (lanes.empty()) {
      const std::string vector =
          named(from.vector_type,
                from.aligned ? from.address : fmt::format("vload{}(0, {})", count, from.address));
      for (int i = 0; i < count; ++i) lanes.push_back(fmt::format("{}.s{}", vector, i));
      return lanes;
    }
    for (int i = 0; i < count; ++i) {
      if (!from.conditions.empty())
        lanes[i] = fmt::format("({} ? {} : 0)", from.conditions[i], lanes[i]);
      if (!buffers_.at(load->name).space.empty() || !from.conditions.empty())
        lanes[i] = named(opencl_type(load->type), lanes[i]);
    }
    return lanes;
  }

  Lanes lanes_of_operation(const Expr& e) {
    const auto* call = e.as<Call>();
    const bool guards = call != nullptr && call->is_intrinsic(Call::if_then_else);
    std::vector<Lanes> operands;
    for (const Expr& operand : Operands(e).found) {
      const ScopedValue<bool> guard(guarded_, guarded_ || (guards && !operands.empty()));
      operands.push_back(lanes_of(operand));
    }
    Lanes lanes;
    for (int i = 0; i < e.type().lanes(); ++i) {
      Lanes in_lane;
      for (const Lanes& operand : operands) in_lane.push_back(operand[i % operand.size()]);
      lanes.push_back(opencl_operation(e, in_lane));
    }
    return lanes;
  }

  Lanes lanes_of(const Expr& e) {
    if (const auto* variable = e.as<Variable>()) return variables_.get(variable->name);
    if (const auto* load = e.as<Load>()) return lanes_of_load(load);
    if (const auto* let = e.as<Let>()) {
      const ScopedBinding<Lanes> bound(variables_, let->name, named(let->value));
      return lanes_of(let->body);
    }
    Lanes lanes;
    if (const auto* broadcast = e.as<Broadcast>()) {
      const Lanes value = named(broadcast->value);
      for (int i = 0; i < broadcast->lanes; ++i)
        lanes.insert(lanes.end(), value.begin(), value.end());
    } else if (const auto* ramp = e.as<Ramp>()) {
      const std::string base = named(ramp->base)[0], stride = named(ramp->stride)[0];
      const auto constant_base = as_const_int(ramp->base),
                 constant_stride = as_const_int(ramp->stride);
      for (int i = 0; i < ramp->lanes; ++i) {
        lanes.push_back(
            ramp->type.bits() == 32 && ramp->type.is_int() && constant_base && constant_stride
                ? std::to_string(*constant_base + i * *constant_stride)
                : fmt::format("({})({} + {} * {})", opencl_type(e.type()), base, i, stride));
      }
    } else if (const auto* shuffle = e.as<Shuffle>()) {
      Lanes all;
      for (const Expr& vector : shuffle->vectors) {
        for (const std::string& lane : lanes_of(vector)) all.push_back(lane);
      }
      for (const int index : shuffle->indices) lanes.push_back(all[index]);
    } else {
      const Expr plainer = plainer_call(e.as<Call>());
      return plainer.defined() ? lanes_of(plainer) : lanes_of_operation(e);
    }
    return lanes;
  }

  // An equivalent of a call that OpenCL has no form of; otherwise undefined.
  static Expr plainer_call(const Call* call) {
    if (call == nullptr) return {};
    if (call->is_intrinsic(Call::mux)) return lower_mux(call);
    if (call->is_intrinsic({Call::shift_left, Call::shift_right}) &&
        call->args[1].type().is_int()) {
      const auto lower =
          call->is_intrinsic(Call::shift_left) ? lower_signed_shift_left : lower_signed_shift_right;
      return lower(call->args[0], call->args[1]);
    }
    return {};
  }

  void visit(const Store* store) override {
    const Lanes values = lanes_of(store->value);
    const Access to = access(store, store->value.type());
    buffers_.at(store->name).written = true;
    for (std::size_t i = 0; i < to.elements.size(); ++i) {
      const std::string guard =
          to.conditions.empty() ? "" : fmt::format("if ({}) ", to.conditions[i]);
      line(fmt::format("{}{} = {};", guard, to.elements[i], values[i]));
    }
    if (!to.elements.empty()) return;
    const std::string vector = fmt::format("({})({})", to.vector_type, fmt::join(values, ", "));
    line(to.aligned ? fmt::format("{} = {};", to.address, vector)
                    : fmt::format("vstore{}({}, 0, {});", values.size(), vector, to.address));
  }

  void visit(const LetStmt* let) override {
    const ScopedBinding<Lanes> bound(variables_, let->name, named(let->value, let->name));
    const bool is_index = let->value.type() == Halide::Int(32);
    const ScopedBinding<ModulusRemainder> aligned(
        alignments_, let->name,
        is_index ? modulus_remainder(let->value, alignments_) : ModulusRemainder());
    let->body.accept(this);
  }

  void visit(const For* loop) override {
    const std::string name = fresh_name(loop->name);
    const ScopedBinding<Lanes> bound(variables_, loop->name, {name});
    if (is_gpu(loop->for_type)) {
      line(fmt::format("int {} = get_{}_id(0);", name,
                       loop->for_type == ForType::GPUBlock ? "group" : "local"));
      loop->body.accept(this);
      return;
    }
    const std::string head =
        fmt::format("for (int {0} = {1}; {0} < {2}; {0}++)", name, lanes_of(loop->min)[0],
                    lanes_of(simplify(loop->min + loop->extent))[0]);
    nested(loop->name.find(kUnrolledByDevice) != std::string::npos ? "UNROLL " + head : head,
           loop->body);
  }

  void visit(const IfThenElse* branch) override {
    nested(fmt::format("if ({})", lanes_of(branch->condition)[0]), branch->then_case);
    if (branch->else_case.defined()) nested("else", branch->else_case);
  }

  void visit(const Allocate* allocation) override {
    const bool local = allocation->memory_type == Halide::MemoryType::GPUShared;
    const std::string name = fresh_name(allocation->name);
    const std::string array = fmt::format("{} {}[{}]", opencl_type(allocation->type), name,
                                          allocation->constant_allocation_size());
    if (local) {
      local_arrays_ += fmt::format("  __local {} __attribute__((aligned(16)));\n", array);
    } else {
      line(array + ";");
    }
    buffers_[allocation->name] = {name, local ? "__local" : "", false, {}, false};
    allocation->body.accept(this);
  }

  void visit(const Evaluate* statement) override {
    if (!is_const(statement->value)) line(lanes_of(statement->value)[0] + ";");
  }

  const OpenclKernel& kernel_;
  std::map<std::string, Buffer> buffers_;
  Scope<Lanes> variables_;
  Scope<ModulusRemainder> alignments_;
  std::string text_, local_arrays_;
  std::size_t depth_ = 1;
  int names_ = 0;
  bool guarded_ = false;
  bool has_image_vectors_ = false;
};

}  // namespace

OpenclText print_opencl(const OpenclKernel& kernel) {
  return Printer(kernel).print();
}

}  // namespace convc
