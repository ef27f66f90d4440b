#include "core/llvm/machine_code.h"

#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "core/llvm/miscompilations.h"
#include "core/llvm/system.h"
#include "core/support/error.h"

namespace convc {
namespace {

// Halide has optimised the rest. These only clear away the stack slots of inlined instructions.
// tailcallelim notes that a prefetch does not read the stack, so sums need not be stored before
// one.
constexpr const char* kPassesAfterLinking =
    "always-inline,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,tailcallelim,"
    "loop-mssa(licm),gvn,dse,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

template <typename T>
T checked(llvm::Expected<T> result) {
  if (!result) throw RunError("LLVM: " + llvm::toString(result.takeError()));
  return std::move(*result);
}

void write_file(const std::string& path, const std::function<void(llvm::raw_fd_ostream&)>& write) {
  std::error_code fault;
  llvm::raw_fd_ostream file(path, fault);
  if (!fault) {
    write(file);
    file.close();
    fault = file.error();
    file.clear_error();
  }
  if (fault) throw RunError(path + ": cannot write: " + fault.message());
}

void register_processors() {
#define CONVC_REGISTER(processor)          \
  LLVMInitialize##processor##TargetInfo(); \
  LLVMInitialize##processor##Target();     \
  LLVMInitialize##processor##TargetMC();   \
  LLVMInitialize##processor##AsmPrinter()
  CONVC_REGISTER(AArch64);
  CONVC_REGISTER(WebAssembly);
  CONVC_REGISTER(X86);
#undef CONVC_REGISTER
  LLVMInitializeAArch64AsmParser();
}

// One module on its way to one system.
class Emitter {
 public:
  Emitter(std::string_view bitcode, const Machine& machine)
      : triple_(llvm::Triple::normalize(machine.triple)),
        module_(bitcode.empty() ? std::make_unique<llvm::Module>("convc", context_)
                                : checked(llvm::parseBitcodeFile({bitcode, "convc"}, context_))) {
    std::string features = halide_choice("halide_mattrs");
    // Android, Apple's systems and Windows reserve x18, so no Arm code uses it.
    for (const std::string& more :
         {machine.features, std::string(triple_.isAArch64() ? "+reserve-x18" : "")})
      features += (features.empty() || more.empty() ? "" : ",") + more;
    create_target(halide_choice("halide_mcpu_target"), features);
    module_->setTargetTriple(triple_);
    module_->setDataLayout(target_->createDataLayout());
    if (!machine.functions.empty()) link(machine.functions);
    for (llvm::Function& function : *module_) {
      if (!function.isDeclaration()) suit_to_system(function);
    }
    // A linker switches branch protection off for the whole program if one object is not marked.
    if (triple_.isOSBinFormatELF()) {
      for (const char* flag : triple_.isAArch64()
                                  ? std::vector{"branch-target-enforcement"}
                                  : std::vector{"cf-protection-branch", "cf-protection-return"})
        module_->addModuleFlag(llvm::Module::Min, flag, 1);
    }
    if (!machine.functions.empty()) inline_functions();
    avoid_miscompilations(*module_);
  }

  llvm::Module& module() { return *module_; }

  // Hidden from other shared objects, and merged with any other of its name.
  void share(llvm::GlobalObject& object) {
    object.setLinkage(llvm::GlobalValue::WeakODRLinkage);
    object.setVisibility(llvm::GlobalValue::HiddenVisibility);
    if (triple_.isOSBinFormatCOFF()) object.setComdat(module_->getOrInsertComdat(object.getName()));
  }

  void emit(llvm::CodeGenFileType type, llvm::raw_pwrite_stream& stream) {
    llvm::legacy::PassManager passes;
    if (target_->addPassesToEmitFile(passes, stream, nullptr, type))
      throw RunError("LLVM cannot write code for " + triple_.str());
    passes.run(*module_);
  }

  std::string emit(llvm::CodeGenFileType type) {
    llvm::SmallVector<char, 0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    emit(type, stream);
    return {bytes.begin(), bytes.end()};
  }

  // LLVM does not tell an assembler which of Arm's extensions it used.
  void name_architecture() {
    if (triple_.isAArch64()) module_->setModuleInlineAsm(".arch armv8.6-a+fp16");
  }

 private:
  [[nodiscard]] std::string halide_choice(const char* flag) const {
    const auto* text = llvm::dyn_cast_or_null<llvm::MDString>(module_->getModuleFlag(flag));
    return text != nullptr ? text->getString().str() : "";
  }

  void create_target(const std::string& cpu, const std::string& features) {
    register_processors();
    std::string cause;
    const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple_, cause);
    if (target == nullptr) throw RunError("LLVM: " + cause);
    llvm::TargetOptions options;
    options.FunctionSections = true;
    options.MCOptions.AsmVerbose = true;
    target_.reset(target->createTargetMachine(
        triple_, cpu, features, options, triple_.isWasm() ? llvm::Reloc::Static : llvm::Reloc::PIC_,
        std::nullopt, llvm::CodeGenOptLevel::Aggressive));
  }

  void link(const std::string& text) {
    llvm::SMDiagnostic fault;
    std::unique_ptr<llvm::Module> functions = llvm::parseAssemblyString(text, fault, context_);
    if (!functions) throw RunError("LLVM: " + fault.getMessage().str());
    functions->setTargetTriple(triple_);
    functions->setDataLayout(module_->getDataLayout());
    if (llvm::Linker::linkModules(*module_, std::move(functions)))
      throw RunError("LLVM cannot link a kernel with its instructions");
  }

  void suit_to_system(llvm::Function& function) const {
    function.addFnAttr("target-cpu", target_->getTargetCPU());
    function.addFnAttr("target-features", target_->getTargetFeatureString());
    if (triple_.isAArch64() && triple_.isOSBinFormatELF())
      function.addFnAttr("branch-target-enforcement");
    // That of runtime/src/libc/stack_probe.c.
    if (triple_.isOSWindows() && triple_.isX86()) function.addFnAttr("probe-stack", "convc_sp");
    // Windows requires unwind tables, and Apple frame pointers.
    if (!triple_.isOSWindows() && !triple_.isOSDarwin()) return;
    function.addFnAttr("frame-pointer", "all");
    function.setUWTableKind(llvm::UWTableKind::Default);
  }

  void inline_functions() {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager calls;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(target_.get());
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(calls);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, calls, modules);
    llvm::ModulePassManager passes;
    llvm::cantFail(builder.parsePassPipeline(passes, kPassesAfterLinking));
    passes.run(*module_, modules);
  }

  llvm::LLVMContext context_;
  llvm::Triple triple_;
  std::unique_ptr<llvm::Module> module_;
  std::unique_ptr<llvm::TargetMachine> target_;
};

}  // namespace

MachineCode compile_bitcode(std::string_view bitcode, const std::string& placeholder,
                            const Machine& machine) {
  const std::string symbol = "convc_" + digest_of(std::string(bitcode) + machine.features +
                                                  machine.functions + LLVM_VERSION_STRING);
  Emitter emitter(bitcode, machine);
  for (llvm::Function& function : emitter.module()) {
    if (function.isDeclaration()) continue;
    llvm::StringRef ending = function.getName();
    if (ending.consume_front(placeholder) && ending.ends_with("_argv")) {
      function.setName(symbol + ending.str());
      emitter.share(function);
    } else {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  return {symbol, emitter.emit(llvm::CodeGenFileType::ObjectFile)};
}

std::string assembly_of_bitcode(std::string_view bitcode, const Machine& machine) {
  Emitter emitter(bitcode, machine);
  emitter.name_architecture();
  return emitter.emit(llvm::CodeGenFileType::AssemblyFile);
}

void write_data_object(const std::string& path, const std::string& symbol, std::string_view bytes,
                       const std::string& triple) {
  Emitter emitter({}, {triple});
  llvm::Module& module = emitter.module();
  llvm::Constant* contents = llvm::ConstantDataArray::getString(module.getContext(), bytes, false);
  auto* array =
      llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(symbol, contents->getType()));
  array->setInitializer(contents);
  array->setConstant(true);
  array->setAlignment(llvm::Align(64));
  array->setVisibility(llvm::GlobalValue::HiddenVisibility);
  write_file(path, [&](llvm::raw_fd_ostream& file) {
    emitter.emit(llvm::CodeGenFileType::ObjectFile, file);
  });
}

void write_archive(const std::string& path, const std::set<std::string>& objects,
                   bool is_for_apple) {
  std::vector<llvm::NewArchiveMember> members;
  for (const std::string& object : objects) {
    members.push_back(checked(llvm::NewArchiveMember::getFile(object, /*Deterministic=*/true)));
    members.back().MemberName = llvm::sys::path::filename(object);
  }
  // Windows' linkers read GNU's index.
  const auto kind = is_for_apple ? llvm::object::Archive::K_DARWIN : llvm::object::Archive::K_GNU;
  write_file(path, [&](llvm::raw_fd_ostream& file) {
    if (llvm::Error fault =
            llvm::writeArchiveToStream(file, members, llvm::SymtabWritingMode::NormalSymtab, kind,
                                       /*Deterministic=*/true, /*Thin=*/false))
      throw RunError("LLVM: " + llvm::toString(std::move(fault)));
  });
}

}  // namespace convc
