//===- Compiler.cpp - Takes IR text through the stages --------------------===//

#include "../CAPI/Kernel.h"
#include "Workspace.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/SharedLimit.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Support/FatalErrors.h"
#include "tegula/Support/Files.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/BuryPointer.h"

#include <cstdlib>

using namespace mlir;
using llvm::Error;

namespace tegula {

/// Indexed by tegula_stage.
static constexpr const char *stageSuffixes[numStages] = {
    "", ".tile.mlir", ".gpu.mlir", ".thread.mlir", ".ll", ".ptx", ".cubin"};

static Message toMessage(const Diagnostic &diagnostic) {
  Message message{TEGULA_SEVERITY_REMARK, diagnostic.str(),
                  getCallStack(diagnostic.getLocation())};
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    message.severity = TEGULA_SEVERITY_ERROR;
  else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
    message.severity = TEGULA_SEVERITY_WARNING;
  for (const Diagnostic &note : diagnostic.getNotes())
    message.text += "\nnote: " + note.str();
  return message;
}

static bool isFallbackRemark(const Diagnostic &diagnostic) {
  auto named = dyn_cast<NameLoc>(diagnostic.getLocation());
  return diagnostic.getSeverity() == DiagnosticSeverity::Remark && named &&
         named.getName() == kFallbackLocation;
}

/// Such a name is safe in PTX, in C and as the name of a file.
static bool isIdentifier(StringRef name) {
  return !name.empty() && name != "_" && !llvm::isDigit(name.front()) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

/// MLIR's parser recurses at each bracket, and has no limit of its own.
constexpr int64_t maxBracketDepth = 1024;

static bool nestsTooDeeply(StringRef text) {
  int64_t depth = 0;
  for (size_t at = 0; at < text.size() && depth <= maxBracketDepth; ++at) {
    char c = text[at];
    if (c == '"') {
      while (++at < text.size() && text[at] != '"')
        at += text[at] == '\\';
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find('\n', at), text.size());
    } else if (text.substr(at).starts_with("->")) {
      ++at;
    } else {
      depth += (c == '(' || c == '[' || c == '{' || c == '<') -
               (c == ')' || c == ']' || c == '}' || c == '>');
    }
  }
  return depth > maxBracketDepth;
}

namespace {

/// One compilation. A step that fails has emitted a diagnostic, or has stored a
/// failure of another kind in `refusal`.
class Compiler {
public:
  Compiler(Workspace &workspace, const tegula_compile_options &options)
      : workspace(workspace), options(options),
        handler(&workspace.context, [this](Diagnostic &diagnostic) {
          if (!isFallbackRemark(diagnostic))
            result.messages.push_back(toMessage(diagnostic));
        }) {}

  llvm::Expected<Compilation> compile(StringRef text);

  /// After a fatal error, the workspace is in no state to be used or destroyed.
  bool spoiledWorkspace() const { return spoiled; }

private:
  LogicalResult runStages(StringRef text);
  LogicalResult parse(const std::string &source);
  LogicalResult readKernelName();
  LogicalResult readArchitecture();
  LogicalResult planKernel(const std::string &source);
  LogicalResult runPasses(PassManager &passes, tegula_stage stage);
  LogicalResult readThreadCode();
  LogicalResult prepareSimulation();
  LogicalResult generatePtx();
  LogicalResult assemble(const std::string &ptx, bool allowFusion);

  LogicalResult check(Error error);
  bool keeps(tegula_stage stage) const;
  bool wants(tegula_stage stage) const {
    return options.dump_dir || keeps(stage);
  }
  void record(tegula_stage stage, std::string contents);
  void recordModule(tegula_stage stage);
  void dump(StringRef suffix, StringRef contents);

  Workspace &workspace;
  const tegula_compile_options &options;
  Compilation result;
  ScopedDiagnosticHandler handler;
  OwningOpRef<ModuleOp> module;
  LocationAttr kernelLocation;
  std::optional<Error> refusal;
  bool spoiled = false;
};

} // namespace

llvm::Expected<Compilation> Compiler::compile(StringRef text) {
  LogicalResult outcome = runStages(text);
  if (refusal)
    return std::move(*refusal);
  bool hasError = llvm::any_of(result.messages, [](const Message &message) {
    return message.severity == TEGULA_SEVERITY_ERROR;
  });
  if (succeeded(outcome) && !hasError)
    return std::move(result);
  if (!hasError)
    emitError(kernelLocation,
              "internal error: a pass failed without a message");
  return llvm::make_error<LocatedFailure>(TEGULA_ERROR_COMPILATION,
                                          std::move(result.messages));
}

LogicalResult Compiler::runStages(StringRef text) {
  kernelLocation = UnknownLoc::get(&workspace.context);
  if (nestsTooDeeply(text))
    return emitError(kernelLocation, "the IR's brackets nest more than ")
           << maxBracketDepth << " deep";
  // The lexer stops at a zero byte, which the caller need not provide.
  std::string source = text.str();
  if (failed(parse(source)) || failed(readKernelName()) ||
      failed(readArchitecture()))
    return failure();
  record(options.first_stage, source);

  if (failed(planKernel(source)) ||
      failed(runPasses(workspace.gpuToThread, TEGULA_STAGE_THREAD)))
    return failure();
  if (options.last_stage < TEGULA_STAGE_THREAD)
    return success();
  if (failed(readThreadCode()) ||
      (options.simulate && failed(prepareSimulation())))
    return failure();
  return options.last_stage < TEGULA_STAGE_LLVM ? success() : generatePtx();
}

LogicalResult Compiler::parse(const std::string &source) {
  module = parseSourceString<ModuleOp>(source, ParserConfig(&workspace.context),
                                       "<input>");
  if (module && options.simulate)
    (*module)->setAttr(kSimulatedAttr, UnitAttr::get(&workspace.context));
  return success(static_cast<bool>(module));
}

LogicalResult Compiler::readKernelName() {
  auto functions = llvm::to_vector(llvm::make_filter_range(
      module->getOps<FunctionOpInterface>(),
      [](FunctionOpInterface function) { return !function.isExternal(); }));
  if (functions.size() != 1)
    return module->emitError("expected one kernel, but found ")
           << functions.size();
  FunctionOpInterface kernel = functions.front();
  kernelLocation = kernel.getLoc();
  if (!isIdentifier(kernel.getName()))
    return kernel.emitError("the name of a kernel must be an ASCII identifier");
  result.info.name = kernel.getName().str();
  return success();
}

LogicalResult Compiler::readArchitecture() {
  auto name = (*module)->getAttrOfType<StringAttr>("tile.target");
  const Architecture *target = name ? findArchitecture(name.strref()) : nullptr;
  if (!target)
    return emitError(kernelLocation,
                     "the module's 'tile.target' must be one of ")
           << listArchitectures();
  result.info.target = target->name;
  result.architecture =
      options.architecture ? findArchitecture(options.architecture) : target;
  if (!result.architecture)
    return check(invalidArgument("the architecture '" +
                                 Twine(options.architecture) + "' is none of " +
                                 listArchitectures()));
  if (!result.architecture->implements(*target))
    return check(invalidArgument("code for " + Twine(target->name) +
                                 " cannot run on " +
                                 result.architecture->name));
  return success();
}

/// Plans for speed, and once more, frugally, if shared memory is too small.
LogicalResult Compiler::planKernel(const std::string &source) {
  if (options.first_stage > TEGULA_STAGE_TILE ||
      options.last_stage < TEGULA_STAGE_GPU)
    return success();
  size_t numEarlierMessages = result.messages.size();
  if (failed(runPasses(workspace.tileToGpu, TEGULA_STAGE_GPU)))
    return failure();
  func::FuncOp kernel = *module->getOps<func::FuncOp>().begin();
  int64_t bytes =
      kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr).getInt();
  if (bytes <= getSharedLimit(result.architecture->capability))
    return success();

  result.messages.resize(numEarlierMessages);
  if (failed(parse(source)))
    return failure();
  (*module)->setAttr(tile::kFrugalAttr, UnitAttr::get(&workspace.context));
  emitRemark(kernelLocation)
      << "the kernel is compiled frugally: its fastest form needs " << bytes
      << " bytes of shared memory";
  return runPasses(workspace.tileToGpu, TEGULA_STAGE_GPU);
}

LogicalResult Compiler::runPasses(PassManager &passes, tegula_stage stage) {
  if (stage <= options.first_stage || stage > options.last_stage)
    return success();
  passes.enableVerifier(options.verify);
  LogicalResult outcome = failure();
  if (auto fatal = catchFatalError([&] { outcome = passes.run(*module); })) {
    spoiled = true;
    llvm::BuryPointer(module.release().getOperation());
    return emitError(kernelLocation, "internal error: ") << *fatal;
  }
  if (failed(outcome))
    return failure();
  // Translation to LLVM IR would crash on invalid ops, so these are always
  // verified.
  if (stage == TEGULA_STAGE_THREAD && !options.verify &&
      failed(verify(*module)))
    return failure();
  recordModule(stage);
  return success();
}

LogicalResult Compiler::readThreadCode() {
  std::optional<KernelInfo> info = readKernelInfo(*module);
  if (!info)
    return failure();
  result.info = std::move(*info);
  const Architecture &architecture = *result.architecture;
  if (failed(check(checkThreads(result.info.threads, maxThreadsPerProgram,
                                architecture.name))))
    return failure();
  return check(checkSharedBytes(result.info.sharedBytes,
                                getSharedLimit(architecture.capability),
                                architecture.name));
}

LogicalResult Compiler::prepareSimulation() {
  // The simulator consumes its module, and so does the back end.
  OwningOpRef<ModuleOp> own = options.last_stage > TEGULA_STAGE_THREAD
                                  ? OwningOpRef(module->clone())
                                  : std::move(module);
  result.executable = sim::Executable::compile(*own, result.info);
  return success(result.executable != nullptr);
}

LogicalResult Compiler::generatePtx() {
  BackendOptions backend;
  backend.architecture = result.architecture;
  backend.findLibdevice = [&] {
    return options.libdevice ? options.libdevice : findLibdevice();
  };
  backend.allowMissingLibdevice = options.simulate;
  backend.emitPtx = options.last_stage >= TEGULA_STAGE_PTX;
  if (wants(TEGULA_STAGE_LLVM))
    backend.receiveLLVM = [&](std::string text) {
      record(TEGULA_STAGE_LLVM, std::move(text));
    };

  bool allowFusion = allowsFusion(*module);
  FailureOr<Ptx> ptx = workspace.backend.compile(*module, result.info, backend);
  if (failed(ptx) || !backend.emitPtx)
    return success(succeeded(ptx));
  result.ptxComplete = ptx->complete;
  record(TEGULA_STAGE_PTX, ptx->text);
  if (options.last_stage < TEGULA_STAGE_CUBIN || !ptx->complete)
    return success();
  return assemble(ptx->text, allowFusion);
}

LogicalResult Compiler::assemble(const std::string &ptx, bool allowFusion) {
  std::string ptxas = options.ptxas ? options.ptxas : findPtxas();
  if (ptxas.empty()) {
    emitRemark(kernelLocation,
               "there is no ptxas, so the driver compiles the PTX");
    return success();
  }
  Assembly assembly = runPtxas(ptxas, ptx, *result.architecture, allowFusion);
  dump(".ptxas.log", assembly.report.log);
  result.ptxas = std::move(assembly.report);
  std::string log = StringRef(result.ptxas.log).trim().str();

  switch (assembly.outcome) {
  case Assembly::Outcome::Assembled:
    record(TEGULA_STAGE_CUBIN, std::move(assembly.cubin));
    return success();
  case Assembly::Outcome::Unsuitable:
    emitRemark(kernelLocation) << "cannot use '" << ptxas
                               << "', so the driver compiles the PTX: " << log;
    return success();
  case Assembly::Outcome::OutOfRegisters:
    return check(llvm::make_error<Failure>(
        TEGULA_ERROR_OUT_OF_RESOURCES,
        "the kernel needs more registers than a thread can have; lower the "
        "block sizes, or change num_warps or maxnreg\n" +
            log,
        tegula_resource{"registers", -1, -1}));
  case Assembly::Outcome::Refused:
    break;
  }
  Location location = kernelLocation;
  if (const auto &at = assembly.culprit)
    location =
        FileLineColLoc::get(&workspace.context, at->file, at->line, at->column);
  return emitError(location, "ptxas refused the kernel:\n") << log;
}

LogicalResult Compiler::check(Error error) {
  if (!error)
    return success();
  refusal = std::move(error);
  return failure();
}

bool Compiler::keeps(tegula_stage stage) const {
  return stage == options.last_stage || stage >= TEGULA_STAGE_PTX ||
         (options.keep_stages & TEGULA_STAGE_BIT(stage));
}

void Compiler::record(tegula_stage stage, std::string contents) {
  dump(stageSuffixes[stage], contents);
  if (keeps(stage))
    result.stages[stage] = std::move(contents);
}

void Compiler::recordModule(tegula_stage stage) {
  if (!wants(stage))
    return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  // Per-thread code is parsed again to be simulated, and the custom syntax of
  // nvvm.barrier misreads a trailing location.
  module->print(
      stream,
      OpPrintingFlags().enableDebugInfo().assumeVerified().printGenericOpForm(
          stage == TEGULA_STAGE_THREAD));
  record(stage, std::move(text));
}

void Compiler::dump(StringRef suffix, StringRef contents) {
  if (!options.dump_dir)
    return;
  std::string path =
      (Twine(options.dump_dir) + "/" + result.info.name + suffix).str();
  if (std::error_code error = writeFile(path, contents))
    emitWarning(kernelLocation)
        << "cannot write '" << path << "': " << error.message();
}

static tegula_compile_options withDefaults(tegula_compile_options options) {
  if (options.dump_dir && !*options.dump_dir)
    options.dump_dir = nullptr;
  if (!options.first_stage)
    options.first_stage = TEGULA_STAGE_TILE;
  if (!options.last_stage && !options.simulate)
    options.last_stage = TEGULA_STAGE_CUBIN;
  if (!options.last_stage)
    options.last_stage =
        options.dump_dir ? TEGULA_STAGE_PTX : TEGULA_STAGE_THREAD;
  StringRef verify = std::getenv("TEGULA_VERIFY");
  options.verify |= !verify.empty() && verify != "0";
  return options;
}

llvm::Expected<Compilation> compile(StringRef text,
                                    const tegula_compile_options &given) {
  tegula_compile_options options = withDefaults(given);
  if (options.first_stage > TEGULA_STAGE_THREAD)
    return invalidArgument("the first stage must be TILE, GPU or THREAD");
  if (options.last_stage < options.first_stage ||
      options.last_stage > TEGULA_STAGE_CUBIN)
    return invalidArgument(
        "the last stage must lie between the first and CUBIN");
  if (options.simulate && options.last_stage < TEGULA_STAGE_THREAD)
    return invalidArgument("simulating needs the stage THREAD");

  std::unique_ptr<Workspace> workspace = Workspace::acquire();
  std::optional<Compiler> compiler(std::in_place, *workspace, options);
  llvm::Expected<Compilation> result = compiler->compile(text);
  bool spoiled = compiler->spoiledWorkspace();
  compiler.reset();
  if (spoiled)
    llvm::BuryPointer(std::move(workspace));
  else
    Workspace::release(std::move(workspace));
  return result;
}

} // namespace tegula
