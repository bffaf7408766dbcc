//===- KernelInfoReader.cpp - KernelInfo from per-thread code -------------===//

#include "tegula/Abi/KernelInfo.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace tegula {

static std::string spell(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

static bool readPolynomial(Attribute attribute, size_t numParameters,
                           Polynomial &polynomial) {
  auto terms = dyn_cast_if_present<ArrayAttr>(attribute);
  if (!terms)
    return false;
  for (Attribute termAttr : terms) {
    auto numbers = dyn_cast<DenseI64ArrayAttr>(termAttr);
    if (!numbers || numbers.empty())
      return false;
    Polynomial::Term &term = polynomial.terms.emplace_back();
    term.coefficient = numbers[0];
    for (int64_t index : numbers.asArrayRef().drop_front()) {
      if (static_cast<uint64_t>(index) >= numParameters)
        return false;
      term.parameters.push_back(index);
    }
  }
  return true;
}

static bool readPolynomials(ArrayAttr list, size_t count, size_t numParameters,
                            std::vector<Polynomial> &polynomials) {
  return list && list.size() == count &&
         llvm::all_of(list, [&](Attribute attribute) {
           return readPolynomial(attribute, numParameters,
                                 polynomials.emplace_back());
         });
}

static bool readTensorMap(DictionaryAttr fields, size_t numParameters,
                          TensorMapInfo &map) {
  auto element = fields.getAs<TypeAttr>("element");
  auto box = fields.getAs<DenseI64ArrayAttr>("box");
  auto swizzle = fields.getAs<IntegerAttr>("swizzle");
  if (!element || !element.getValue().isIntOrFloat() || !box || !swizzle)
    return false;

  map.element = spell(element.getValue());
  map.elementBytes = element.getValue().getIntOrFloatBitWidth() / 8;
  map.box.assign(box.asArrayRef().begin(), box.asArrayRef().end());
  map.swizzleBytes = swizzle.getValue().getLimitedValue(~0u);
  map.nanFill = fields.contains("nan_fill");
  size_t rank = map.box.size();
  return rank >= 1 && rank <= maxTensorMapRank &&
         llvm::is_contained({1u, 2u, 4u, 8u}, map.elementBytes) &&
         llvm::is_contained({0u, 32u, 64u, 128u}, map.swizzleBytes) &&
         readPolynomial(fields.get("address"), numParameters, map.address) &&
         readPolynomials(fields.getAs<ArrayAttr>("shape"), rank, numParameters,
                         map.shape) &&
         readPolynomials(fields.getAs<ArrayAttr>("strides"), rank - 1,
                         numParameters, map.strides);
}

static LogicalResult readParameter(LLVM::LLVMFuncOp kernel, unsigned index,
                                   KernelInfo &info) {
  if (auto map =
          kernel.getArgAttrOfType<DictionaryAttr>(index, "hw.tensor_map")) {
    if (info.tensorMaps.size() == maxTensorMaps)
      return kernel.emitError("a kernel can use at most ")
             << maxTensorMaps << " tensor descriptors";
    if (!readTensorMap(map, info.parameters.size(),
                       info.tensorMaps.emplace_back()))
      return kernel.emitError("malformed tensor map in parameter ") << index;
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
  info.writesUntraced = kernel->hasAttr("tile.writes_untraced");
  if (auto bytes = kernel->getAttrOfType<IntegerAttr>("hw.shared_bytes"))
    info.sharedBytes = bytes.getValue().getLimitedValue(~0u);
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    if (failed(readParameter(kernel, index, info)))
      return std::nullopt;
  return info;
}

} // namespace tegula
