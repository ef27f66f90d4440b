// The loops of a function in LLVM's assembly, for x86 or Arm, as LLVM's own comments mark them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace convc {

enum class InstructionKind : std::uint8_t { Multiply, Load, Store, Vector, Scalar, Branch };

struct Instruction {
  explicit Instruction(const std::string& code, const std::string& comment = {});

  std::string text;
  InstructionKind kind = InstructionKind::Scalar;
  int products = 0;       // that a Multiply forms
  bool is_spill = false;  // stores or reloads a value for lack of registers
  bool uses_vectors = false;
};

struct Block {
  std::string label;
  std::string loop;  // the label of its innermost loop's header, or empty
  std::vector<Instruction> instructions;
};

struct Loop {
  std::string name;    // Halide's, such as products.s1.r$y.steps; LLVM may add a suffix
  std::string parent;  // the label of its header, or empty
};

struct Assembly {
  explicit Assembly(const std::string& text);

  std::vector<Block> blocks;          // in the order of the text
  std::map<std::string, Loop> loops;  // by the label of the header
};

}  // namespace convc
