#include "core/llvm/miscompilations.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <vector>

namespace convc {
namespace {

// On x86, LLVM 22 stores too many bytes where it narrows a vector for a masked store with just one
// lane, also once it has split a longer one. So a lane without its neighbour is stored by itself.
void store_lone_lanes(llvm::IntrinsicInst& store) {
  llvm::Value* value = store.getArgOperand(0);
  const unsigned mask_index = store.arg_size() - 1;
  const auto* mask = llvm::dyn_cast<llvm::ConstantVector>(store.getArgOperand(mask_index));
  if (mask == nullptr || !value->getType()->isIntOrIntVectorTy()) return;
  llvm::IRBuilder<> builder(&store);
  const unsigned lanes = mask->getNumOperands();
  const auto is_on = [&](unsigned lane) {
    return lane < lanes && mask->getOperand(lane)->isOneValue();
  };
  std::vector<llvm::Constant*> pairs;
  for (unsigned lane = 0; lane < lanes; ++lane) {
    pairs.push_back(builder.getInt1(is_on(lane) && is_on(lane ^ 1U)));
    if (!is_on(lane) || is_on(lane ^ 1U)) continue;
    llvm::Value* element = builder.CreateExtractElement(value, lane);
    builder.CreateAlignedStore(
        element, builder.CreateConstGEP1_32(element->getType(), store.getArgOperand(1), lane),
        llvm::Align(1));
  }
  store.setArgOperand(mask_index, llvm::ConstantVector::get(pairs));
}

// WebAssembly shifts all lanes by one count. For other shifts LLVM 22 takes each lane as 32 bits,
// and does not clear those above a narrow one. So narrow lanes are widened first.
void widen_right_shift(llvm::Instruction& shift) {
  llvm::Type* type = shift.getType();
  if (!type->isVectorTy() || type->getScalarSizeInBits() >= 32) return;
  const auto* count = llvm::dyn_cast<llvm::Constant>(shift.getOperand(1));
  if (count != nullptr && count->getSplatValue() != nullptr) return;
  llvm::IRBuilder<> builder(&shift);
  llvm::Value* values = builder.CreateZExt(shift.getOperand(0), type->getWithNewBitWidth(32));
  llvm::Value* counts = builder.CreateZExt(shift.getOperand(1), values->getType());
  shift.replaceAllUsesWith(builder.CreateTrunc(builder.CreateLShr(values, counts), type));
  shift.eraseFromParent();
}

}  // namespace

void avoid_miscompilations(llvm::Module& module) {
  const llvm::Triple& triple = module.getTargetTriple();
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (triple.isX86() && call != nullptr &&
          call->getIntrinsicID() == llvm::Intrinsic::masked_store)
        store_lone_lanes(*call);
      if (triple.isWasm() && instruction.getOpcode() == llvm::Instruction::LShr)
        widen_right_shift(instruction);
    }
  }
}

}  // namespace convc
