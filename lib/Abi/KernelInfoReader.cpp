//===- KernelInfoReader.cpp - KernelInfo from per-thread code -------------===//

#include "tegula/Abi/KernelInfo.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/SchedulingAttrs.h"

using namespace mlir;

namespace tegula {

static std::string spell(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

static Polynomial readPolynomial(hw::PolynomialAttr attr) {
  Polynomial polynomial;
  for (hw::TermAttr term : attr.getTerms())
    polynomial.terms.push_back(
        {term.getCoefficient(), term.getParameters().vec()});
  return polynomial;
}

static TensorMapInfo readTensorMap(hw::TensorMapAttr attr) {
  RankedTensorType box = attr.getBox();
  hw::GlobalTensorAttr tensor = attr.getTensor();
  TensorMapInfo map;
  map.element = spell(box.getElementType());
  map.elementBytes = box.getElementTypeBitWidth() / 8;
  map.box.assign(box.getShape().begin(), box.getShape().end());
  map.swizzleBytes = attr.getSwizzle();
  map.nanFill = tensor.getNanFill();
  map.address = readPolynomial(tensor.getAddress());
  llvm::transform(tensor.getShape(), std::back_inserter(map.shape),
                  readPolynomial);
  llvm::transform(tensor.getStrides(), std::back_inserter(map.strides),
                  readPolynomial);
  return map;
}

static LogicalResult readParameter(LLVM::LLVMFuncOp kernel, unsigned index,
                                   KernelInfo &info) {
  if (auto map = kernel.getArgAttrOfType<hw::TensorMapAttr>(
          index, hw::kTensorMapAttr)) {
    if (info.tensorMaps.size() == maxTensorMaps)
      return kernel.emitError("a kernel can use at most ")
             << maxTensorMaps << " tensor descriptors";
    info.tensorMaps.push_back(readTensorMap(map));
    return success();
  }
  if (!info.tensorMaps.empty())
    return kernel.emitError("tensor maps must be the last parameters");

  Type type = kernel.getArgumentTypes()[index];
  std::optional<ParameterType> parsed = isa<LLVM::LLVMPointerType>(type)
                                            ? ParameterType::Pointer
                                            : parseParameterType(spell(type));
  if (!parsed)
    return kernel.emitError("a parameter cannot have the type ") << type;
  auto name = kernel.getArgAttrOfType<StringAttr>(index, "tile.name");
  info.parameters.push_back(
      {name ? name.str() : "arg" + std::to_string(index), *parsed,
       kernel.getArgAttr(index, "tile.written") != nullptr});
  return success();
}

std::optional<KernelInfo> readKernelInfo(ModuleOp module) {
  auto kernels = llvm::to_vector(llvm::make_filter_range(
      module.getOps<LLVM::LLVMFuncOp>(), [](LLVM::LLVMFuncOp function) {
        return function->hasAttr("nvvm.kernel") && !function.isExternal();
      }));
  if (kernels.size() != 1) {
    module.emitError("expected one kernel, but found ") << kernels.size();
    return std::nullopt;
  }
  LLVM::LLVMFuncOp kernel = kernels.front();
  auto threads = kernel->getAttrOfType<DenseI32ArrayAttr>("nvvm.reqntid");
  if (!threads || threads[0] < 1 ||
      llvm::any_of(
          threads.asArrayRef().drop_front(),
          [](int32_t extent) { return extent != 1; })) {
    kernel.emitError("expected a one-dimensional 'nvvm.reqntid'");
    return std::nullopt;
  }

  KernelInfo info;
  info.name = kernel.getName().str();
  if (auto target = module->getAttrOfType<StringAttr>("tile.target"))
    info.target = target.str();
  info.threads = threads[0];
  info.dependent = kernel->hasAttr(tile::kDependentAttr);
  info.cooperative = kernel->hasAttr(tile::kCooperativeAttr);
  if (auto size = kernel->getAttrOfType<IntegerAttr>(hw::kClusterSizeAttr))
    info.clusterSize = size.getInt();
  info.writesUntraced = kernel->hasAttr("tile.writes_untraced");
  if (auto bytes = kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr))
    info.sharedBytes = bytes.getValue().getLimitedValue(~0u);
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    if (failed(readParameter(kernel, index, info)))
      return std::nullopt;
  info.takesGrid = kernel->hasAttr(hw::kTakesGridAttr);
  info.leavesRounds = kernel->hasAttr(hw::kLeavesRoundsAttr);
  if (auto parts = kernel->getAttrOfType<IntegerAttr>(hw::kProgramPartsAttr))
    info.programParts = parts.getInt();
  for (unsigned axis = 0; info.takesGrid && axis < 3; ++axis) {
    if (info.parameters.empty() ||
        info.parameters.back().type != ParameterType::I32) {
      kernel.emitError("expected the grid's extents as the last parameters");
      return std::nullopt;
    }
    info.parameters.pop_back();
  }
  auto steps = kernel->getAttrOfType<DenseI64ArrayAttr>("tile.assumptions");
  if (steps && !info.setAssumptions(steps.asArrayRef().vec())) {
    kernel.emitError("the assumptions do not fit the parameters");
    return std::nullopt;
  }
  return info;
}

} // namespace tegula
