//===- Compiler.cpp - Takes IR text through the stages --------------------===//

#include "tegula/Driver/Compiler.h"
#include "tegula/Abi/Symbol.h"
#include "tegula/Backend/Toolkit.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Driver/Workspace.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"
#include "tegula/Support/FatalErrors.h"
#include "tegula/Support/Files.h"
#include "tegula/Support/Fork.h"
#include "tegula/Support/Interruption.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/BuryPointer.h"

#include <cstdlib>

using namespace mlir;
using llvm::Error;

namespace tegula {

static Message toMessage(Diagnostic &diagnostic) {
  auto [id, fields] = getRemarkData(diagnostic);
  Message message{TEGULA_SEVERITY_REMARK, diagnostic.str(),
                  getCallStack(diagnostic.getLocation()), std::move(id),
                  std::move(fields)};
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    message.severity = TEGULA_SEVERITY_ERROR;
  else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
    message.severity = TEGULA_SEVERITY_WARNING;
  for (const Diagnostic &note : diagnostic.getNotes())
    message.text += "\nnote: " + note.str();
  return message;
}

static Error interrupted() {
  return llvm::make_error<Failure>(TEGULA_ERROR_INTERRUPTED,
                                   "the compilation was interrupted");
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
  Compiler(Workspace &workspace, const Request &request)
      : workspace(workspace), request(request),
        handler(&workspace.context, [this](Diagnostic &diagnostic) {
          result.messages.push_back(toMessage(diagnostic));
        }) {}

  llvm::Expected<Compilation> compile();

private:
  LogicalResult runStages();
  LogicalResult parse();
  LogicalResult readArchitecture();
  void limitSharedMemory();
  LogicalResult runPasses(PassManager &passes, tegula_stage stage);
  LogicalResult readThreadCode();
  LogicalResult prepareSimulation();
  LogicalResult generatePtx();
  LogicalResult assemble(const std::string &ptx, PtxasOptions options);

  LogicalResult check(Error error);
  bool keeps(tegula_stage stage) const;
  bool wants(tegula_stage stage) const {
    return !request.dumpDir.empty() || keeps(stage);
  }
  void record(tegula_stage stage, std::string contents);
  void recordModule(tegula_stage stage);
  void dump(StringRef suffix, StringRef contents);

  Workspace &workspace;
  const Request &request;
  Compilation result;
  ScopedDiagnosticHandler handler;
  OwningOpRef<ModuleOp> module;
  LocationAttr kernelLocation;
  std::optional<Error> refusal;
};

} // namespace

llvm::Expected<Compilation> Compiler::compile() {
  LogicalResult outcome = runStages();
  if (refusal)
    return std::move(*refusal);
  if (pollInterruption())
    return interrupted();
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

/// Zero before the passes have placed the kernel's buffers.
static int64_t getSharedBytes(ModuleOp module) {
  for (Operation &kernel : module.getOps())
    if (auto bytes = kernel.getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr))
      return bytes.getInt();
  return 0;
}

LogicalResult Compiler::runStages() {
  kernelLocation = UnknownLoc::get(&workspace.context);
  if (nestsTooDeeply(request.text))
    return emitError(kernelLocation, "the IR's brackets nest more than ")
           << maxBracketDepth << " deep";
  if (failed(parse()) || failed(readArchitecture()))
    return failure();
  record(request.firstStage, request.text);
  if (request.firstStage == TEGULA_STAGE_TILE)
    limitSharedMemory();

  if (failed(runPasses(workspace.tileToGpu, TEGULA_STAGE_GPU)) ||
      failed(runPasses(workspace.gpuToThread, TEGULA_STAGE_THREAD)))
    return failure();
  if (request.lastStage < TEGULA_STAGE_THREAD) {
    result.info.sharedBytes = getSharedBytes(*module);
    return success();
  }
  if (failed(readThreadCode()) ||
      (request.simulate && failed(prepareSimulation())))
    return failure();
  return request.lastStage < TEGULA_STAGE_LLVM ? success() : generatePtx();
}

/// Reads the module, and gives its kernel a name that every stage can take.
LogicalResult Compiler::parse() {
  module = parseSourceString<ModuleOp>(
      request.text, ParserConfig(&workspace.context), "<input>");
  if (!module)
    return failure();
  if (request.simulate)
    (*module)->setAttr(hw::kSimulatedAttr, UnitAttr::get(&workspace.context));
  if (request.refuted) {
    auto given = (*module)->getAttrOfType<IntegerAttr>(tile::kRefutedAttr);
    uint64_t groups = request.refuted | (given ? given.getInt() : 0);
    (*module)->setAttr(tile::kRefutedAttr,
                       Builder(&workspace.context)
                           .getI64IntegerAttr(static_cast<int64_t>(groups)));
  }

  auto functions = llvm::to_vector(llvm::make_filter_range(
      module->getOps<FunctionOpInterface>(),
      [](FunctionOpInterface function) { return !function.isExternal(); }));
  if (functions.size() != 1)
    return module->emitError("expected one kernel, but found ")
           << functions.size();
  FunctionOpInterface kernel = functions.front();
  kernelLocation = kernel.getLoc();
  result.info.name = toIdentifier(kernel.getName());
  SymbolTable::setSymbolName(kernel, result.info.name);
  return success();
}

LogicalResult Compiler::readArchitecture() {
  auto name = (*module)->getAttrOfType<StringAttr>("tile.target");
  const Architecture *target = name ? findArchitecture(name.strref()) : nullptr;
  if (!target || !target->isTarget())
    return emitError(kernelLocation,
                     "the module's 'tile.target' must be one of ")
           << listArchitectures(/*onlyTargets=*/true);
  result.info.target = target->name;
  result.architecture =
      request.architecture ? findArchitecture(*request.architecture) : target;
  if (!result.architecture)
    return check(invalidArgument("the architecture '" +
                                 Twine(*request.architecture) +
                                 "' is none of " + listArchitectures()));
  if (!result.architecture->implements(*target))
    return check(invalidArgument("code for " + Twine(target->name) +
                                 " cannot run on " +
                                 result.architecture->name));
  return success();
}

/// Tells the passes if the GPU has less shared memory than the target.
void Compiler::limitSharedMemory() {
  int64_t limit = result.architecture->getSharedBytesPerProgram();
  if (limit < tile::getTarget(*module).sharedBytesPerBlock)
    (*module)->setAttr(tile::kSharedLimitAttr,
                       Builder(&workspace.context)
                           .getI32IntegerAttr(static_cast<int32_t>(limit)));
}

LogicalResult Compiler::runPasses(PassManager &passes, tegula_stage stage) {
  if (stage <= request.firstStage || stage > request.lastStage)
    return success();
  passes.enableVerifier(request.verify);
  LogicalResult outcome = failure();
  if (auto fatal = catchFatalError([&] { outcome = passes.run(*module); })) {
    workspace.spoiled = true;
    llvm::BuryPointer(module.release().getOperation());
    return emitError(kernelLocation, "internal error: ") << *fatal;
  }
  if (failed(outcome) || pollInterruption())
    return failure();
  // Translation to LLVM IR would crash on invalid ops, so these are always
  // verified.
  if (stage == TEGULA_STAGE_THREAD && !request.verify &&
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
                                architecture.getSharedBytesPerProgram(),
                                architecture.name));
}

LogicalResult Compiler::prepareSimulation() {
  // The simulator consumes its module, and so does the back end.
  OwningOpRef<ModuleOp> own = request.lastStage > TEGULA_STAGE_THREAD
                                  ? OwningOpRef(module->clone())
                                  : std::move(module);
  result.executable = sim::Executable::compile(*own, result.info);
  return success(result.executable && !pollInterruption());
}

LogicalResult Compiler::generatePtx() {
  BackendOptions backend;
  backend.architecture = result.architecture;
  backend.findLibdevice = [&] {
    return request.libdevice ? *request.libdevice
                             : findTool(TEGULA_TOOL_LIBDEVICE);
  };
  backend.allowMissingLibdevice = request.simulate;
  backend.emitPtx = request.lastStage >= TEGULA_STAGE_PTX;
  if (wants(TEGULA_STAGE_LLVM))
    backend.receiveLLVM = [&](std::string text) {
      record(TEGULA_STAGE_LLVM, std::move(text));
    };

  PtxasOptions ptxas{allowsFusion(*module), hasRegisterBudget(*module)};
  FailureOr<Ptx> ptx = workspace.backend.compile(*module, result.info, backend);
  if (failed(ptx) || !backend.emitPtx)
    return success(succeeded(ptx));
  result.ptxComplete = ptx->complete;
  record(TEGULA_STAGE_PTX, ptx->text);
  if (request.lastStage < TEGULA_STAGE_CUBIN || !ptx->complete)
    return success();
  return assemble(ptx->text, ptxas);
}

LogicalResult Compiler::assemble(const std::string &ptx, PtxasOptions options) {
  std::string ptxas =
      request.ptxas ? *request.ptxas : findTool(TEGULA_TOOL_PTXAS);
  if (ptxas.empty()) {
    remark(kernelLocation, "no-ptxas")
        << "there is no ptxas, so the driver compiles the PTX";
    return success();
  }
  Assembly assembly = runPtxas(ptxas, ptx, *result.architecture, options);
  dump(".ptxas.log", assembly.report.log);
  result.ptxas = std::move(assembly.report);
  std::string log = StringRef(result.ptxas.log).trim().str();

  switch (assembly.outcome) {
  case Assembly::Outcome::Assembled:
    record(TEGULA_STAGE_CUBIN, std::move(assembly.cubin));
    return success();
  case Assembly::Outcome::TooOld:
    remark(kernelLocation, "no-ptxas")
        << "cannot use '" << ptxas
        << "', so the driver compiles the PTX: " << log;
    return success();
  case Assembly::Outcome::DidNotRun:
    return check(llvm::make_error<Failure>(
        TEGULA_ERROR_TOOL, "cannot run ptxas ('" + ptxas + "'): " + log +
                               "\nTEGULA_PTXAS selects another ptxas, or, if "
                               "it is empty, leaves the work to the driver"));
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
  return stage == request.lastStage || stage >= TEGULA_STAGE_PTX ||
         (request.keepStages & TEGULA_STAGE_BIT(stage));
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
  if (request.dumpDir.empty())
    return;
  // File systems limit the length of a name.
  std::string path =
      request.dumpDir + "/" + result.info.name.substr(0, 200) + suffix.str();
  if (std::error_code error = writeFile(path, contents))
    emitWarning(kernelLocation)
        << "cannot write '" << path << "': " << error.message();
}

static Error checkStages(const Request &request) {
  if (request.firstStage < TEGULA_STAGE_TILE ||
      request.firstStage > TEGULA_STAGE_THREAD)
    return invalidArgument("the first stage must be TILE, GPU or THREAD");
  if (request.lastStage < request.firstStage ||
      request.lastStage > TEGULA_STAGE_CUBIN)
    return invalidArgument(
        "the last stage must lie between the first and CUBIN");
  if (request.simulate && request.lastStage < TEGULA_STAGE_THREAD)
    return invalidArgument("simulating needs the stage THREAD");
  return Error::success();
}

llvm::Expected<Request> requestWithout(const Request &original,
                                       uint64_t refuted) {
  if (original.firstStage != TEGULA_STAGE_TILE || (original.refuted & refuted))
    return invalidArgument("the launch breaks bounds on integers that this IR "
                           "assumes; compile it from the tile stage");
  Request request = original;
  request.refuted |= refuted;
  request.keepStages = 0;
  request.dumpDir.clear();
  return request;
}

llvm::Expected<Compilation> compileIn(Workspace &workspace, Request request) {
  if (Error error = checkStages(request))
    return error;
  StringRef verify = std::getenv("TEGULA_VERIFY");
  request.verify |= !verify.empty() && verify != "0";
  llvm::Expected<Compilation> result = Compiler(workspace, request).compile();
  if (result)
    result->request = std::make_shared<Request>(std::move(request));
  return result;
}

static llvm::Expected<Compilation> compileInPooledWorkspace(Request request) {
  DelayFork whileLLVMRuns;
  std::unique_ptr<Workspace> workspace = Workspace::acquire();
  llvm::Expected<Compilation> result =
      compileIn(*workspace, std::move(request));
  Workspace::release(std::move(workspace));
  return result;
}

llvm::Expected<Compilation> compile(Request request,
                                    function_ref<bool()> shouldStop) {
  if (!shouldStop)
    return compileInPooledWorkspace(std::move(request));

  struct Outcome {
    std::optional<llvm::Expected<Compilation>> result;
    // After an interruption, nobody else looks at it.
    ~Outcome() {
      if (result)
        llvm::consumeError(result->takeError());
    }
  };
  auto outcome = std::make_shared<Outcome>();
  auto work = [outcome, request = std::move(request)]() mutable {
    outcome->result.emplace(compileInPooledWorkspace(std::move(request)));
  };
  if (!runInterruptibly(std::move(work), shouldStop))
    return interrupted();
  return std::move(*outcome->result);
}

} // namespace tegula
