#include "compiler/codegen/cpu/instructions.h"

#include <fmt/format.h>

#include <set>

#include "compiler/codegen/kernels/fixed_rounding.h"
#include "runtime/src/cpu_features.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Adds to each 32-bit lane of %sums the products of the elements of %a and %b that lie in that
// lane. With two rows, the four lanes are instead each half of %a times each half of %b.
struct Instruction {
  const char* name;
  std::uint32_t cpu_features;
  const char* llvm_features;
  Halide::Type a, b;
  std::vector<int> widths;  // in bits, the widest first
  // The declarations, and the lines that give %result. {vector} is the type of all four.
  const char *declarations, *lines;
  int rows = 1;
};

// LLVM has one name for the forms of AVX-512 and of AVX. Without fast-dpwssd, it takes the second
// instruction apart again.
constexpr const char* kVnniDeclaration =
    "declare {vector} @llvm.x86.avx512.{name}.{bits}({vector}, {vector}, {vector})";
constexpr const char* kVnniCall =
    "%result = call {vector} @llvm.x86.avx512.{name}.{bits}({vector} %sums, {vector} %a, {vector} "
    "%b)";

const Instruction kInstructions[] = {
    {"vpdpbusd",
     CONVC_RT_VNNI,
     "+avx512vnni",
     Halide::UInt(8),
     Halide::Int(8),
     {512, 256, 128},
     kVnniDeclaration,
     kVnniCall},
    {"vpdpwssd",
     CONVC_RT_VNNI,
     "+avx512vnni,+fast-dpwssd",
     Halide::Int(16),
     Halide::Int(16),
     {512, 256, 128},
     kVnniDeclaration,
     kVnniCall},
    {"vpdpbusd",
     CONVC_RT_AVX_VNNI,
     "+avxvnni",
     Halide::UInt(8),
     Halide::Int(8),
     {256, 128},
     kVnniDeclaration,
     kVnniCall},
    {"vpdpwssd",
     CONVC_RT_AVX_VNNI,
     "+avxvnni,+fast-dpwssd",
     Halide::Int(16),
     Halide::Int(16),
     {256, 128},
     kVnniDeclaration,
     kVnniCall},
    {"smmla",
     CONVC_RT_I8MM,
     "+i8mm",
     Halide::Int(8),
     Halide::Int(8),
     {128},
     "declare {vector} @llvm.aarch64.neon.smmla.v4i32.v16i8({vector}, <16 x i8>, <16 x i8>)",
     "%rows = bitcast {vector} %a to <16 x i8>\n"
     "%columns = bitcast {vector} %b to <16 x i8>\n"
     "%result = call {vector} @llvm.aarch64.neon.smmla.v4i32.v16i8({vector} %sums, <16 x i8> "
     "%rows, <16 x i8> %columns)",
     2},
};

// Every CPU has this one, for any number of lanes.
const Instruction kFused = {
    "fma",
    0,
    "",
    Halide::Float(32),
    Halide::Float(32),
    {},
    "declare {vector} @llvm.fma.v{lanes}f32({vector}, {vector}, {vector})",
    "%result = call {vector} @llvm.fma.v{lanes}f32({vector} %a, {vector} %b, {vector} %sums)"};

constexpr const char* kFunction = R"(
{declarations}
define linkonce_odr ptr @{name}(ptr %slot) alwaysinline {{{{
  %at_a = getelementptr {{vector}}, ptr %slot, i32 1
  %at_b = getelementptr {{vector}}, ptr %slot, i32 2
  %sums = load {{vector}}, ptr %slot
  %a = load {{vector}}, ptr %at_a
  %b = load {{vector}}, ptr %at_b
  {lines}
  store {{vector}} %result, ptr %slot
  ret ptr %slot
}}}}
)";

std::string function_name(const Instruction& instruction, int bits) {
  return fmt::format("convc_instruction_{}_{}", instruction.name, bits);
}

std::string function_text(const Instruction& instruction, int bits) {
  const std::string text = fmt::format(
      kFunction, fmt::arg("declarations", instruction.declarations),
      fmt::arg("name", function_name(instruction, bits)), fmt::arg("lines", instruction.lines));
  const char* element = instruction.a.is_float() ? "float" : "i32";
  return fmt::format(fmt::runtime(text), fmt::arg("bits", bits), fmt::arg("lanes", bits / 32),
                     fmt::arg("name", instruction.name),
                     fmt::arg("vector", fmt::format("<{} x {}>", bits / 32, element)));
}

bool is_on(const Platform& platform, const Instruction& instruction) {
  return convc_rt_has_all(platform.cpu_features, instruction.cpu_features) != 0;
}

// The two factors of a product that cannot overflow, or nothing.
std::vector<Expr> factors_of(Expr product) {
  while (product.as<Cast>() != nullptr &&
         product.type().can_represent(product.as<Cast>()->value.type()))
    product = product.as<Cast>()->value;
  if (const Call* call = Call::as_intrinsic(product, {Call::widening_mul})) return call->args;
  const auto* plain = product.as<Mul>();
  return plain != nullptr && product.type().bits() == 32 ? std::vector{plain->a, plain->b}
                                                         : std::vector<Expr>();
}

// The vector of two halves that a factor repeats, each half `times` times in a row; or undefined.
Expr repeated_halves(const Expr& factor, int times) {
  const auto* shuffle = factor.as<Shuffle>();
  if (shuffle == nullptr || shuffle->vectors.size() != 1) return {};
  const int half = factor.type().lanes() / 4;
  for (int i = 0; i < 4 * half; ++i) {
    if (shuffle->indices[i] != i / (half * times) % 2 * half + i % half) return {};
  }
  return shuffle->vectors[0].type().lanes() == 2 * half ? shuffle->vectors[0] : Expr();
}

Expr call(const Instruction& instruction, int bits, const std::vector<Expr>& operands) {
  const Halide::Type type = operands[0].type().with_lanes(bits / 32);
  std::vector<Expr> pieces;
  for (int piece = 0; piece < operands[0].type().lanes() / type.lanes(); ++piece) {
    std::vector<Expr> slices;
    for (const Expr& whole : operands) {
      const int lanes = bits / whole.type().bits();
      slices.push_back(lanes == whole.type().lanes()
                           ? whole
                           : Shuffle::make_slice(whole, piece * lanes, 1, lanes));
    }
    const Expr slot = Call::make(Halide::Handle(), Call::make_struct, slices, Call::Intrinsic);
    const std::string done = unique_name("done");
    pieces.push_back(Let::make(
        done, Call::make(Halide::Handle(), function_name(instruction, bits), {slot}, Call::Extern),
        Load::make(type, done, type.is_scalar() ? Expr(0) : Ramp::make(0, 1, type.lanes()), {}, {},
                   const_true(type.lanes()), {})));
  }
  return Shuffle::make_concat(pieces);
}

class CallInstructions : public IRMutator {
 public:
  explicit CallInstructions(const Platform& platform) : platform_(platform) {}

 private:
  using IRMutator::visit;

  Expr visit(const Add* add) override {
    Expr found = added(add->a, add->b);
    if (!found.defined()) found = added(add->b, add->a);
    return found.defined() ? found : IRMutator::visit(add);
  }

  Expr visit(const Call* given) override {
    if (given->name != kFusedCall || platform_.code == Code::Cpp) return IRMutator::visit(given);
    return call(kFused, 32 * given->type.lanes(),
                {mutate(given->args[2]), mutate(given->args[0]), mutate(given->args[1])});
  }

  Expr visit(const VectorReduce* reduce) override {
    const Expr found = added(make_zero(reduce->type), reduce);
    return found.defined() ? found : IRMutator::visit(reduce);
  }

  // Undefined where no instruction fits.
  Expr added(const Expr& sums, const Expr& terms) {
    const auto* reduce = terms.as<VectorReduce>();
    if (reduce == nullptr || reduce->op != VectorReduce::Add ||
        terms.type().element_of() != Halide::Int(32))
      return {};
    const std::vector<Expr> factors = factors_of(reduce->value);
    const int lanes = terms.type().lanes(), elements = reduce->value.type().lanes();
    for (const Instruction& instruction : kInstructions) {
      if (!is_on(platform_, instruction) ||
          elements * instruction.a.bits() != lanes * 32 * instruction.rows)
        continue;
      for (std::size_t first = 0; first < factors.size(); ++first) {
        Expr a = lossless_cast(instruction.a.with_lanes(elements), factors[first]);
        Expr b = lossless_cast(instruction.b.with_lanes(elements), factors[1 - first]);
        if (instruction.rows == 2) {
          if (lanes != 4) break;
          std::tie(a, b) = std::pair(repeated_halves(a, 2), repeated_halves(b, 1));
        }
        for (const int bits : instruction.widths) {
          if (a.defined() && b.defined() && lanes * 32 % bits == 0)
            return call(instruction, bits, {mutate(sums), a, b});
        }
      }
    }
    return {};
  }

  const Platform& platform_;
};

struct ExternCalls : IRGraphVisitor {
  using IRGraphVisitor::visit;
  void visit(const Call* call) override {
    if (call->is_extern()) names.insert(call->name);
    IRGraphVisitor::visit(call);
  }
  std::set<std::string> names;
};

}  // namespace

Stmt call_instructions(const Stmt& body, const Platform& platform) {
  return CallInstructions(platform).mutate(body);
}

Machine machine_for(const std::string& triple, const Platform& platform,
                    const Halide::Module& module) {
  ExternCalls calls;
  for (const LoweredFunc& function : module.functions()) function.body.accept(&calls);
  Machine machine{triple};
  for (const Instruction& instruction : kInstructions) {
    if (!is_on(platform, instruction)) continue;
    machine.features +=
        (machine.features.empty() ? "" : ",") + std::string(instruction.llvm_features);
    for (const int bits : instruction.widths) {
      if (calls.names.count(function_name(instruction, bits)) > 0)
        machine.functions += function_text(instruction, bits);
    }
  }
  for (const std::string& name : calls.names) {
    const int bits = std::atoi(name.substr(name.rfind('_') + 1).c_str());
    if (name == function_name(kFused, bits)) machine.functions += function_text(kFused, bits);
  }
  return machine;
}

}  // namespace convc
