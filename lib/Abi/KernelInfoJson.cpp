//===- KernelInfoJson.cpp - KernelInfo to and from JSON -------------------===//

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Support/Intervals.h"

#include "llvm/Support/JSON.h"

using namespace llvm::json;

namespace tegula {

// LLVM's templates for vectors find these by argument-dependent lookup, so they
// are static members of `tegula` and not of an anonymous namespace.

static Value toJSON(const Parameter &parameter) {
  return Object{{"name", fixUTF8(parameter.name)},
                {"type", getName(parameter.type)},
                {"written", parameter.written}};
}

static bool fromJSON(const Value &value, ParameterType &type, Path path) {
  std::optional<ParameterType> parsed =
      parseParameterType(value.getAsString().value_or(""));
  if (!parsed) {
    path.report("expected a parameter type");
    return false;
  }
  type = *parsed;
  return true;
}

static bool fromJSON(const Value &value, Parameter &parameter, Path path) {
  ObjectMapper object(value, path);
  return object && object.map("name", parameter.name) &&
         object.map("type", parameter.type) &&
         object.map("written", parameter.written);
}

static Value toJSON(const Polynomial::Term &term) {
  return Object{{"coefficient", term.coefficient},
                {"parameters", term.parameters}};
}

static bool fromJSON(const Value &value, Polynomial::Term &term, Path path) {
  ObjectMapper object(value, path);
  return object && object.map("coefficient", term.coefficient) &&
         object.map("parameters", term.parameters);
}

static Value toJSON(const Polynomial &polynomial) { return polynomial.terms; }

static bool fromJSON(const Value &value, Polynomial &polynomial, Path path) {
  return fromJSON(value, polynomial.terms, path);
}

static Value toJSON(const TensorMapInfo &map) {
  return Object{{"element_bytes", map.elementBytes},
                {"element", map.element},
                {"box", map.box},
                {"swizzle_bytes", map.swizzleBytes},
                {"nan_fill", map.nanFill},
                {"address", map.address},
                {"shape", map.shape},
                {"strides", map.strides}};
}

static bool fromJSON(const Value &value, TensorMapInfo &map, Path path) {
  ObjectMapper object(value, path);
  return object && object.map("element_bytes", map.elementBytes) &&
         object.map("element", map.element) && object.map("box", map.box) &&
         object.map("swizzle_bytes", map.swizzleBytes) &&
         object.map("nan_fill", map.nanFill) &&
         object.map("address", map.address) && object.map("shape", map.shape) &&
         object.map("strides", map.strides);
}

Value toJSON(const KernelInfo &info) {
  return Object{{"name", fixUTF8(info.name)},
                {"target", info.target},
                {"parameters", info.parameters},
                {"tensor_maps", info.tensorMaps},
                {"threads", info.threads},
                {"shared_bytes", info.sharedBytes},
                {"cluster_size", info.clusterSize},
                {"dependent", info.dependent},
                {"cooperative", info.cooperative},
                {"takes_grid", info.takesGrid},
                {"leaves_rounds", info.leavesRounds},
                {"program_parts", info.programParts},
                {"writes_untraced", info.writesUntraced},
                {"assumptions", encodeIntervals(info.assumptions)}};
}

bool fromJSON(const Value &value, KernelInfo &info, Path path) {
  ObjectMapper object(value, path);
  std::vector<int64_t> assumptions;
  return object && object.map("name", info.name) &&
         object.map("target", info.target) &&
         object.map("parameters", info.parameters) &&
         object.map("tensor_maps", info.tensorMaps) &&
         object.map("threads", info.threads) &&
         object.map("shared_bytes", info.sharedBytes) &&
         object.map("cluster_size", info.clusterSize) &&
         info.clusterSize != 0 && object.map("dependent", info.dependent) &&
         object.map("cooperative", info.cooperative) &&
         object.map("takes_grid", info.takesGrid) &&
         object.map("leaves_rounds", info.leavesRounds) &&
         object.map("program_parts", info.programParts) &&
         info.programParts != 0 &&
         object.map("writes_untraced", info.writesUntraced) &&
         object.map("assumptions", assumptions) &&
         info.setAssumptions(assumptions);
}

} // namespace tegula
