// Arithmetic is printed lane by lane, since GPUs are scalar within a work-item. Only loads and
// stores of adjacent elements keep their vectors.
#include "compiler/codegen/opencl/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <map>
#include <set>
#include <utility>

#include "compiler/codegen/opencl/scalars.h"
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

Lanes in_words(const Lanes& elements, int per_word) {
  const int bits = 32 / per_word;
  Lanes words(elements.size() / per_word);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    std::string& word = words[i / per_word];
    word += fmt::format("{}(uint)({})({}) << {}", word.empty() ? "" : " | ",
                        opencl_type(Halide::UInt(bits)), elements[i], i % per_word * bits);
  }
  return words;
}

// A guarded load gives zero here, so choosing between it and zero by the same guard changes
// nothing.
Expr load_or_zero(const Select* choice) {
  if (choice == nullptr || !is_const_zero(choice->false_value)) return {};
  const auto scalar = [](const Expr& e) {
    return e.as<Broadcast>() ? e.as<Broadcast>()->value : e;
  };
  const auto* call = choice->true_value.as<Call>();
  const auto* load =
      (call != nullptr && call->name == "widen_half" ? call->args[0] : choice->true_value)
          .as<Load>();
  const bool is_guarded =
      load != nullptr && equal(scalar(load->predicate), scalar(choice->condition));
  return is_guarded ? choice->true_value : Expr();
}

// Memory holds F16 as bits, since a device without cl_khr_fp16 computes `real16` in F32.
class HalvesAsBits : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const Allocate* allocation) override {
    if (allocation->memory_type != Halide::MemoryType::GPUShared) private_.insert(allocation->name);
    return IRMutator::visit(allocation);
  }
  [[nodiscard]] bool converts(const std::string& name, Halide::Type type) const {
    return type.is_float() && type.bits() == 16 && private_.count(name) == 0;
  }
  Expr visit(const Load* load) override {
    if (!converts(load->name, load->type)) return IRMutator::visit(load);
    return Reinterpret::make(load->type, Load::make(load->type.with_code(halide_type_uint),
                                                    load->name, mutate(load->index), {}, {},
                                                    mutate(load->predicate), load->alignment));
  }
  Stmt visit(const Store* store) override {
    const Halide::Type type = store->value.type();
    if (!converts(store->name, type)) return IRMutator::visit(store);
    return Store::make(store->name,
                       Reinterpret::make(type.with_code(halide_type_uint), mutate(store->value)),
                       mutate(store->index), {}, mutate(store->predicate), store->alignment);
  }

  std::set<std::string> private_;
};

class Printer : public IRVisitor {
 public:
  explicit Printer(const OpenclKernel& kernel)
      : kernel_(kernel), result_{{}, std::vector(kernel.images.size(), 1)} {
    const auto count = static_cast<int>(kernel.images.size());
    for (int i = 0; i < count; ++i) {
      const std::string name = i == count - 1 ? "output" : fmt::format("input{}", i);
      parameters_.push_back(&(buffers_[kernel.images[i].name] = {name, "__global", i}));
    }
    for (const char* name : {"weights", "terms", "intermediate0", "intermediate1"}) {
      const std::size_t i = parameters_.size() - count;
      parameters_.push_back(
          &(buffers_[i < kernel.buffers.size() ? kernel.buffers[i] : name] = {name, "__global"}));
    }
    for (const std::string& name : kernel.ints) variables_.push(name, {fresh_name(name)});
  }

  OpenclText print() {
    if (kernel_.frame != nullptr) return print_frame(*kernel_.frame);
    const std::string body = text_of(kernel_.body);
    // Work-items that share no memory can run in work-groups of any size.
    const std::string start =
        result_.local_bytes > 0
            ? fmt::format(
                  "__attribute__((reqd_work_group_size({}, 1, 1))) {} {{\n{}"
                  "  int group = get_group_id(0), item = get_local_id(0);\n",
                  kernel_.work_group_size, head(), local_arrays_)
            : fmt::format(
                  "{0} {{\n  int group = get_global_id(0) / {1}, item = get_global_id(0) % {1};\n",
                  head(), kernel_.work_group_size);
    result_.source = fmt::format("\n__kernel {}{}{}}}\n", start, offsets(), body);
    return result_;
  }

 private:
  using IRVisitor::visit;

  struct Buffer {
    std::string name;
    std::string space;  // empty for a private array
    int image = -1;
    std::string type{};  // empty until it is used
    bool written = false;
  };

  std::string text_of(const Stmt& body) {
    HalvesAsBits().mutate(lower_intrinsics(body)).accept(this);
    return std::exchange(text_, {});
  }

  // The buffers and ints, declared or only named.
  [[nodiscard]] std::string parameter_list(bool declares, const std::string& offsets = {}) const {
    Lanes list;
    for (const Buffer* buffer : parameters_) {
      // Only a kernel says `restrict`, since Oclgrind cannot run a function that does.
      const bool may_alias =
          offsets.empty() || (buffer->image >= 0 && kernel_.images[buffer->image].may_alias);
      list.push_back(!declares
                         ? buffer->name
                         : fmt::format("\n    __global {}{}* {}{}", buffer->written ? "" : "const ",
                                       buffer->type.empty() ? "char" : buffer->type,
                                       may_alias ? "" : "restrict ", buffer->name));
    }
    if (!offsets.empty()) list.push_back(offsets);
    for (const std::string& name : kernel_.ints)
      list.push_back((declares ? "int " : "") + variables_.get(name)[0]);
    return fmt::format("{}", fmt::join(list, ", "));
  }

  [[nodiscard]] std::string head() const {
    Lanes offsets;
    for (std::size_t i = 0; i < kernel_.images.size(); ++i)
      offsets.push_back(fmt::format("long {}_offset", parameters_[i]->name));
    return fmt::format("void {}({}{})", kernel_.name,
                       parameter_list(true, fmt::format("\n    {}", fmt::join(offsets, ", "))),
                       kernel_.frame != nullptr ? ", int rows" : "");
  }

  [[nodiscard]] std::string offsets() const {
    std::string text;
    for (const Buffer* buffer : parameters_) {
      if (buffer->image >= 0 && !buffer->type.empty())
        text += fmt::format("  {0} += {0}_offset;\n", buffer->name);
    }
    return text;
  }

  OpenclText print_frame(const KernelFrame& frame) {
    std::map<std::string, std::string> values = {{"name", kernel_.name}};
    for (const auto& [name, array] : frame.arrays) {
      buffers_[name] = {array.name, ""};
      values[array.name] = opencl_type(array.type);
    }
    for (const auto& [name, piece] : frame.pieces) values[name] = text_of(piece);
    values.insert({{"copies", locates_ ? "1" : "0"},
                   {"head", head()},
                   {"offsets", offsets()},
                   {"parameters", parameter_list(true)},
                   {"arguments", parameter_list(false)}});
    std::size_t done = 0;
    for (std::size_t at = 0; (at = frame.text.find("$(", done)) != std::string::npos;) {
      const std::size_t end = frame.text.find(')', at);
      result_.source +=
          frame.text.substr(done, at - done) + values.at(frame.text.substr(at + 2, end - at - 2));
      done = end + 1;
    }
    result_.source += frame.text.substr(done);
    result_.local_bytes = frame.local_bytes;
    return result_;
  }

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
    // Above 1, the vector holds words of so many elements. NVIDIA's compiler would split a vector
    // of more than four.
    int per_word = 1;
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
    if (base.defined() && lanes > 1 && 16 % lanes == 0 && !buffer.space.empty() && !guarded_ &&
        (result.conditions.empty() || node->predicate.template as<Broadcast>() != nullptr)) {
      const bool is_image = buffer.image >= 0;
      if (is_image) result_.widest[buffer.image] = std::max(result_.widest[buffer.image], lanes);
      result.vector_type = buffer.type + std::to_string(lanes);
      result.address = fmt::format("{} + {}", buffer.name, lanes_of(base)[0]);
      const auto is_multiple = [&](const ModulusRemainder& known) {
        return known.modulus % lanes == 0 && known.remainder % lanes == 0;
      };
      result.aligned =
          (is_multiple(node->alignment) || is_multiple(modulus_remainder(base, alignments_))) &&
          (!is_image || kernel_.images[buffer.image].alignment >= lanes);
      if (result.aligned && lanes > 4 && type.bits() < 32) {
        result.per_word = 32 / type.bits();
        result.vector_type = fmt::format("uint{}", lanes / result.per_word);
      }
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
      std::string read =
          from.aligned ? from.address : fmt::format("vload{}(0, {})", count, from.address);
      if (!from.conditions.empty())
        read = fmt::format("{} ? {} : ({})(0)", from.conditions[0], read, from.vector_type);
      const std::string vector = named(from.vector_type, read);
      for (int i = 0; i < count; ++i) {
        lanes.push_back(fmt::format("{}.s{:x}", vector, i / from.per_word));
        if (from.per_word == 1) continue;
        lanes.back() = fmt::format("({})({} >> {})", opencl_type(load->type), lanes.back(),
                                   i % from.per_word * load->type.bits());
      }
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
    if (const auto* variable = e.as<Variable>()) {
      const std::string& name = variable->name;
      return starts_with(name, "frame.") ? Lanes{name.substr(name.find('.') + 1)}
                                         : variables_.get(name);
    }
    if (const auto* load = e.as<Load>()) return lanes_of_load(load);
    if (const auto* let = e.as<Let>()) {
      const ScopedBinding<Lanes> bound(variables_, let->name, named(let->value));
      return lanes_of(let->body);
    }
    if (const Expr load = load_or_zero(e.as<Select>()); load.defined()) return lanes_of(load);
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
    } else if (const auto* call = e.as<Call>(); call != nullptr && call->name == kLocateCall) {
      return {locate(call->args[0].as<Load>(), call->args[1])};
    } else {
      const Expr plainer = plainer_call(e.as<Call>());
      return plainer.defined() ? lanes_of(plainer) : lanes_of_operation(e);
    }
    return lanes;
  }

  std::string locate(const Load* load, const Expr& guard) {
    const Access from = access(load, load->type);
    locates_ = from.aligned;
    if (!locates_) return "";
    return fmt::format("*from = (const __global uint4*)&{}, *exists = {}", from.address,
                       lanes_of(guard)[0]);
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
    Lanes values = lanes_of(store->value);
    const Access to = access(store, store->value.type());
    buffers_.at(store->name).written = true;
    const auto guard = [&](std::size_t lane) {
      return to.conditions.empty() ? "" : fmt::format("if ({}) ", to.conditions[lane]);
    };
    for (std::size_t i = 0; i < to.elements.size(); ++i)
      line(fmt::format("{}{} = {};", guard(i), to.elements[i], values[i]));
    if (!to.elements.empty()) return;
    if (to.per_word > 1) values = in_words(values, to.per_word);
    const std::string vector = fmt::format("({})({})", to.vector_type, fmt::join(values, ", "));
    line(guard(0) + (to.aligned
                         ? fmt::format("{} = {};", to.address, vector)
                         : fmt::format("vstore{}({}, 0, {});", values.size(), vector, to.address)));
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
    const std::string name = is_gpu(loop->for_type) ? loop->name : fresh_name(loop->name);
    const ScopedBinding<Lanes> bound(variables_, loop->name, {name});
    if (is_gpu(loop->for_type)) return loop->body.accept(this);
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
    const int count = allocation->constant_allocation_size();
    const bool as_bits = local && allocation->type == Halide::Float(16);
    const std::string array = fmt::format(
        "{} {}[{}]", opencl_type(as_bits ? Halide::UInt(16) : allocation->type), name, count);
    if (local) {
      result_.local_bytes += round_up(count * allocation->type.bytes(), 16);
      local_arrays_ += fmt::format("  __local {} __attribute__((aligned(16)));\n", array);
    } else {
      line(array + ";");
    }
    buffers_[allocation->name] = {name, local ? "__local" : ""};
    allocation->body.accept(this);
  }

  void visit(const Evaluate* statement) override {
    if (!is_const(statement->value)) line(lanes_of(statement->value)[0] + ";");
  }

  const OpenclKernel& kernel_;
  OpenclText result_;
  std::map<std::string, Buffer> buffers_;
  std::vector<const Buffer*> parameters_;
  Scope<Lanes> variables_;
  Scope<ModulusRemainder> alignments_;
  std::string text_, local_arrays_;
  std::size_t depth_ = 1;
  int names_ = 0;
  bool guarded_ = false;
  bool locates_ = false;
};

}  // namespace

OpenclText print_opencl(const OpenclKernel& kernel) {
  return Printer(kernel).print();
}

}  // namespace convc
