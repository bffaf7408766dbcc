//===- AxisFactsShapes.cpp - Facts through ops that shape tiles -----------===//

#include "AxisFactsRules.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using llvm::ConstantRange;
using Axis = AxisFacts::Axis;

static constexpr int64_t kUnbounded = AxisFacts::kUnbounded;

/// The i32 values from `first` to `last`, inclusive.
static ConstantRange getInterval(int64_t first, int64_t last) {
  return {APInt(32, first, /*isSigned=*/true),
          APInt(32, last, /*isSigned=*/true) + 1};
}

/// The facts along axis `d` of `src`, for runs no longer than `limit`.
static Axis limitRuns(const AxisFacts &src, unsigned d, int64_t limit) {
  Axis axis = src.axes[d];
  axis.contiguity = std::min(axis.contiguity, limit);
  axis.constancy = std::min(axis.constancy, limit);
  axis.divisibility = src.getDivisibility(d, axis.contiguity);
  return axis;
}

static bool isUniform(const AxisFacts &facts) {
  return llvm::all_of(llvm::seq(facts.axes.size()), [&](unsigned d) {
    return facts.axes[d].constancy >= facts.getExtent(d);
  });
}

static void inferSplat(AxisFacts &out, const AxisFacts &src) {
  out.range = src.range;
  llvm::fill(out.axes, Axis{1, src.getDivisibility(), kUnbounded, false});
}

static void inferRange(AxisFacts &out, int64_t start) {
  out.range = getInterval(start, start + out.getExtent(0) - 1);
  out.axes[0] = {kUnbounded, AxisFacts::getPowerOfTwoFactor(start), 1, true};
}

static void inferBroadcast(AxisFacts &out, const AxisFacts &src) {
  out.range = src.range;
  out.axes = src.axes;
  for (auto [d, axis] : llvm::enumerate(out.axes))
    if (src.getExtent(d) == 1)
      axis.constancy = kUnbounded;
}

/// An axis of the result inherits from the source's axis that has the same
/// row-major stride, within runs that neither of the two extents cuts.
static void inferReshape(AxisFacts &out, const AxisFacts &src) {
  if (isUniform(src))
    return inferSplat(out, src);
  out.range = src.range;
  llvm::SmallDenseMap<int64_t, unsigned> sourceByStride;
  int64_t stride = 1;
  for (unsigned d : llvm::reverse(llvm::seq(src.axes.size()))) {
    if (src.getExtent(d) > 1)
      sourceByStride[stride] = d;
    stride *= src.getExtent(d);
  }

  stride = 1;
  for (unsigned d : llvm::reverse(llvm::seq(out.axes.size()))) {
    int64_t extent = out.getExtent(d);
    auto source = sourceByStride.find(stride);
    stride *= extent;
    if (source == sourceByStride.end()) {
      out.axes[d].divisibility = src.getDivisibility();
      continue;
    }
    int64_t before = src.getExtent(source->second);
    int64_t limit = before == extent
                        ? kUnbounded
                        : AxisFacts::getPowerOfTwoFactor(before | extent);
    out.axes[d] = limitRuns(src, source->second, limit);
  }
}

static void inferWindow(AxisFacts &out, const AxisFacts &src,
                        tile::WindowOp window) {
  bool pads = window.pads();
  out.range = src.range;
  if (pads && getElementTypeOrSelf(out.type).isInteger())
    out.range = out.range.unionWith(APInt::getZero(out.range.getBitWidth()),
                                    ConstantRange::Signed);

  for (auto [d, axis, offset] :
       llvm::enumerate(out.axes, window.getOffsets())) {
    int64_t extent = src.getExtent(d);
    bool passesEnd = offset + out.getExtent(d) > extent;
    int64_t limit =
        AxisFacts::getPowerOfTwoFactor(offset | (passesEnd ? extent : 0));
    axis = limitRuns(src, d, limit);
    // A run that spans the source survives any cut.
    const Axis &whole = src.axes[d];
    if (offset >= 0 && !passesEnd) {
      if (whole.constancy >= extent)
        axis.constancy = kUnbounded;
      if (whole.contiguity >= extent)
        axis.contiguity = extent > 1 ? kUnbounded : 1;
    }
    // Padding along any axis makes whole rows of zeros along the others.
    if (pads) {
      axis.contiguity = 1;
      axis.divisibility = src.getDivisibility();
    }
  }
}

AxisFacts tegula::inferShaped(OpResult result, ArrayRef<AxisFacts> in) {
  AxisFacts out(result.getType());
  constexpr int64_t mostPrograms = std::numeric_limits<int32_t>::max();
  llvm::TypeSwitch<Operation *>(result.getOwner())
      .Case([&](arith::ConstantOp) {
        APInt value;
        if (matchPattern(result, m_ConstantInt(&value)))
          out.range = value;
        else if (tile::isSplat(result))
          llvm::fill(out.axes, Axis{1, 1, kUnbounded, false});
      })
      .Case([&](tile::ProgramIdOp) {
        out.range = getInterval(0, mostPrograms - 1);
      })
      .Case([&](tile::NumProgramsOp) {
        out.range = getInterval(1, mostPrograms);
      })
      .Case([&](tile::RangeOp range) { inferRange(out, range.getStart()); })
      .Case([&](tile::SplatOp) { inferSplat(out, in[0]); })
      .Case<tile::BroadcastOp, tile::ConvertLayoutOp>(
          [&](auto) { inferBroadcast(out, in[0]); })
      .Case([&](tile::ReshapeOp) { inferReshape(out, in[0]); })
      .Case([&](tile::PermuteOp permute) {
        out.range = in[0].range;
        for (auto [axis, from] : llvm::zip_equal(out.axes, permute.getOrder()))
          axis = in[0].axes[from];
      })
      .Case([&](tile::WindowOp window) { inferWindow(out, in[0], window); });
  return out;
}
