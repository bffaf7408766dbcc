//===- HwAttributes.cpp - Tensor maps -------------------------------------===//

#include "mlir/IR/DialectImplementation.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Layout/BulkStore.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::hw;

#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Hw/HwAttributes.cpp.inc"

void HwDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tegula/Dialect/Hw/HwAttributes.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Polynomials
//===----------------------------------------------------------------------===//

Attribute TermAttr::parse(AsmParser &parser, Type) {
  int64_t coefficient = 0;
  if (parser.parseInteger(coefficient))
    return {};
  SmallVector<unsigned> parameters;
  while (succeeded(parser.parseOptionalStar())) {
    SMLoc loc = parser.getCurrentLocation();
    StringRef name;
    if (parser.parseKeyword(&name))
      return {};
    if (!name.consume_front("arg") ||
        name.getAsInteger(10, parameters.emplace_back())) {
      parser.emitError(loc, "expected a parameter, such as arg0");
      return {};
    }
  }
  return get(parser.getContext(), coefficient, parameters);
}

void TermAttr::print(AsmPrinter &printer) const {
  printer << getCoefficient();
  for (unsigned parameter : getParameters())
    printer << " * arg" << parameter;
}

Attribute PolynomialAttr::parse(AsmParser &parser, Type) {
  SmallVector<TermAttr> terms;
  do {
    Attribute term = TermAttr::parse(parser, Type());
    if (!term)
      return {};
    terms.push_back(cast<TermAttr>(term));
  } while (succeeded(parser.parseOptionalPlus()));
  return get(parser.getContext(), terms);
}

void PolynomialAttr::print(AsmPrinter &printer) const {
  llvm::interleave(
      getTerms(), [&](TermAttr term) { term.print(printer); },
      [&] { printer << " + "; });
}

//===----------------------------------------------------------------------===//
// Tensors and their maps
//===----------------------------------------------------------------------===//

Attribute GlobalTensorAttr::parse(AsmParser &parser, Type) {
  auto parseInto = [&](SmallVectorImpl<PolynomialAttr> &list) -> ParseResult {
    Attribute polynomial = PolynomialAttr::parse(parser, Type());
    list.push_back(cast_if_present<PolynomialAttr>(polynomial));
    return success(polynomial != nullptr);
  };
  auto parseList = [&](StringRef name, SmallVectorImpl<PolynomialAttr> &list) {
    return parser.parseComma() || parser.parseKeyword(name) ||
           parser.parseEqual() ||
           parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                          [&] { return parseInto(list); });
  };
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<PolynomialAttr> address, shape, strides;
  if (parser.parseLess() || parser.parseKeyword("address") ||
      parser.parseEqual() || parseInto(address) || parseList("shape", shape) ||
      parseList("strides", strides))
    return {};
  bool nanFill = succeeded(parser.parseOptionalComma());
  if ((nanFill && parser.parseKeyword("nan_fill")) || parser.parseGreater())
    return {};
  return parser.getChecked<GlobalTensorAttr>(loc, parser.getContext(),
                                             address.front(), ArrayRef(shape),
                                             ArrayRef(strides), nanFill);
}

void GlobalTensorAttr::print(AsmPrinter &printer) const {
  auto printOne = [&](PolynomialAttr polynomial) { polynomial.print(printer); };
  printer << "<address = ";
  printOne(getAddress());
  printer << ", shape = [";
  llvm::interleaveComma(getShape(), printer, printOne);
  printer << "], strides = [";
  llvm::interleaveComma(getStrides(), printer, printOne);
  printer << (getNanFill() ? "], nan_fill>" : "]>");
}

LogicalResult
GlobalTensorAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                         PolynomialAttr, ArrayRef<PolynomialAttr> shape,
                         ArrayRef<PolynomialAttr> strides, bool) {
  if (strides.size() + 1 != shape.size())
    return emitError()
           << "a tensor needs a stride for each dimension but the last";
  return success();
}

LogicalResult GlobalTensorAttr::verifyParameters(Operation *user,
                                                 unsigned count) const {
  WalkResult search = Attribute(*this).walk([&](TermAttr term) {
    for (unsigned parameter : term.getParameters())
      if (parameter >= count)
        return WalkResult(user->emitError("a tensor cannot depend on arg")
                          << parameter << ", which the caller does not pass");
    return WalkResult::advance();
  });
  return failure(search.wasInterrupted());
}

LogicalResult
TensorMapAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      GlobalTensorAttr tensor, RankedTensorType box,
                      unsigned swizzle) {
  size_t rank = box.getRank();
  if (rank != tensor.getShape().size() || rank > kMaxTensorRank)
    return emitError() << "a box has its tensor's rank, which is at most "
                       << kMaxTensorRank;
  if (!tile::isNumber(box.getElementType()) || box.getElementTypeBitWidth() < 8)
    return emitError() << "a box holds numbers of whole bytes";
  if (llvm::any_of(box.getShape(), [](int64_t extent) {
        return extent < 1 || extent > kMaxBoxExtent;
      }))
    return emitError() << "a box has extents from 1 to " << kMaxBoxExtent;
  if (!llvm::is_contained({0u, 32u, 64u, 128u}, swizzle))
    return emitError() << "swizzle must be 0, 32, 64 or 128";
  return success();
}
