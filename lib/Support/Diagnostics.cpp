//===- Diagnostics.cpp - Messages that outlive their MLIR context ---------===//

#include "tegula/Support/Diagnostics.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

using namespace mlir;

namespace tegula {

std::vector<SourceLocation> getCallStack(Location location) {
  if (auto position = dyn_cast<FileLineColRange>(location))
    return {{position.getFilename().str(), position.getStartLine(),
             position.getStartColumn()}};
  if (auto call = dyn_cast<CallSiteLoc>(location)) {
    std::vector<SourceLocation> stack = getCallStack(call.getCaller());
    llvm::append_range(stack, getCallStack(call.getCallee()));
    return stack;
  }
  if (auto named = dyn_cast<NameLoc>(location))
    return getCallStack(named.getChildLoc());
  if (auto fused = dyn_cast<FusedLoc>(location))
    for (Location part : fused.getLocations())
      if (std::vector<SourceLocation> stack = getCallStack(part);
          !stack.empty())
        return stack;
  return {};
}

} // namespace tegula
