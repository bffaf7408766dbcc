//===- Remarks.cpp - Telling users what the compiler decided --------------===//

#include "tegula/Passes/Remarks.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

/// Whether `op` lies in a second version of some code, which seldom runs.
static bool isInFallback(Operation *op) {
  for (Region *region = op->getParentRegion(); region;
       region = region->getParentRegion()) {
    auto branch = dyn_cast_if_present<scf::IfOp>(region->getParentOp());
    if (branch && branch->hasAttr(tile::kFallbackAttr) &&
        region == &branch.getElseRegion())
      return true;
    if (branch && branch->hasAttr(hw::kLastWaveAttr))
      return true;
  }
  return false;
}

Remark remark(Location location, StringRef id) {
  return {emitRemark(location), id};
}

Remark remark(Operation *op, StringRef id) {
  return {isInFallback(op) ? InFlightDiagnostic() : emitRemark(op->getLoc()),
          id};
}

Remark &Remark::operator<<(const Twine &text) {
  diagnostic << text.str();
  return *this;
}

Remark &Remark::operator<<(const RemarkField &field) {
  return with(field.name, field.value) << field.value;
}

Remark &Remark::with(StringRef name, const Twine &value) {
  fields.push_back(field(name, value));
  return *this;
}

// The diagnostic's metadata is the id, and then a dictionary of the fields.
Remark::~Remark() {
  Diagnostic *finished = diagnostic.getUnderlyingDiagnostic();
  if (!finished)
    return;
  Builder b(finished->getLocation().getContext());
  NamedAttrList dictionary;
  for (const RemarkField &field : fields)
    dictionary.set(field.name, b.getStringAttr(field.value));
  finished->getMetadata().emplace_back(Attribute(b.getStringAttr(id)));
  finished->getMetadata().emplace_back(
      Attribute(dictionary.getDictionary(b.getContext())));
}

RemarkData getRemarkData(Diagnostic &diagnostic) {
  ArrayRef<DiagnosticArgument> metadata = diagnostic.getMetadata();
  if (diagnostic.getSeverity() != DiagnosticSeverity::Remark ||
      metadata.empty())
    return {};
  RemarkData data{cast<StringAttr>(metadata[0].getAsAttribute()).str(), {}};
  for (NamedAttribute field :
       cast<DictionaryAttr>(metadata[1].getAsAttribute()))
    data.fields[field.getName().str()] =
        cast<StringAttr>(field.getValue()).str();
  return data;
}

} // namespace tegula
