//===- TensorCores.cpp - mma.sync and wgmma -------------------------------===//
//
// Operands are decoded to f32, in which each product is exact, and so is a sum
// of i8 products. Sums of floats round to nearest, where the hardware keeps a
// few more bits and truncates, so their last bits can differ.
//
//===----------------------------------------------------------------------===//

#include "Block.h"
#include "Instructions.h"
#include "Numbers.h"
#include "Swizzle.h"
#include "Vectorized.h"

#include <cstring>

using namespace tegula::sim;

namespace {

constexpr unsigned maxM = 64, maxN = 256, maxK = 32;

/// Decoded operands: `a[m][k]` and `b[k][n]`.
struct Operands {
  alignas(64) float a[maxM][maxK];
  alignas(64) float b[maxK][maxN];
};

/// A wgmma matrix descriptor, with its fields in bytes.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4), baseOffset(bits >> 49 & 7),
        span(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {}

  /// K-major: the 16-byte chunk `k` of row `mn`.
  uint32_t getKMajorChunk(uint32_t mn, uint32_t k) const {
    return swizzle(start + mn % 8 * span + mn / 8 * stride +
                       k * (span == 16 ? leading : 16),
                   span);
  }

  /// MN-major: the 16-byte chunk `mn` of column `k`.
  uint32_t getMNMajorChunk(uint32_t mn, uint32_t k) const {
    if (span == 16)
      return start + mn * stride + k % 8 * 16 + k / 8 * leading;
    return swizzle(start + mn * 16 % span + mn * 16 / span * leading +
                       k % 8 * span + k / 8 * stride,
                   span);
  }

  uint32_t start, leading, stride, baseOffset;
  /// The bytes of a swizzled row, or 16 without swizzling.
  uint32_t span;
};

} // namespace

/// No thread waits between filling and using it, so all fibers can share one.
static Operands &getOperands() {
  static thread_local auto operands = std::make_unique<Operands>();
  return *operands;
}

static unsigned getDepth(const ProductSite &site) {
  return 32 / getBytes(site.a);
}

namespace {

/// Turns elements of one type into floats.
template <typename Word, float (*Extend)(uint32_t)> struct Decoder {
  static constexpr unsigned elementBytes = sizeof(Word);

  /// Decodes `Bytes` bytes to `out[0]`, `out[stride]` and so on.
  template <unsigned Bytes>
  void decode(const void *in, float *out, size_t stride) const {
    std::array<Word, Bytes / elementBytes> words;
    memcpy(words.data(), in, Bytes);
#pragma GCC unroll 16
    for (size_t i = 0; i < words.size(); ++i)
      out[i * stride] = Extend(words[i]);
  }
};

} // namespace

static float extendI8(uint32_t bits) { return static_cast<int8_t>(bits); }

/// Calls `action` with a `Decoder`, so that its loops are compiled for each
/// type of element.
template <typename Action>
static void withDecoder(Element element, Action action) {
  switch (element) {
  case Element::BF16:
    return action(Decoder<uint16_t, extendBF16>());
  case Element::F16:
    return action(Decoder<uint16_t, extendF16>());
  case Element::E4M3:
    return action(Decoder<uint8_t, extendE4M3>());
  case Element::E5M2:
    return action(Decoder<uint8_t, extendE5M2>());
  case Element::I8:
    return action(Decoder<uint8_t, extendI8>());
  default:
    return action(Decoder<uint32_t, truncateToTF32>());
  }
}

/// Decodes a warp's 16 rows of a. Register i of lane l holds row
/// l / 4 + 8 (i % 2), from byte 4 (l % 4) + 16 (i / 2) of K on.
template <typename GetRegisters>
static void decodeFragmentsA(Element element, GetRegisters getRegisters,
                             float (*rows)[maxK]) {
  withDecoder(element, [&](auto decoder) {
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      const uint32_t *registers = getRegisters(lane);
      for (unsigned i = 0; i < 4; ++i) {
        unsigned k = (4 * (lane % 4) + 16 * (i / 2)) / decoder.elementBytes;
        decoder.template decode<4>(&registers[i],
                                   &rows[lane / 4 + 8 * (i % 2)][k], 1);
      }
    }
  });
}

/// Multiplies 16 rows into a warp's accumulators. Those of lane l are, for each
/// 8 columns, columns 2 (l % 4) and the next of row l / 4, then of the row 8
/// below it.
TEGULA_VECTORIZED static void multiply(const ProductSite &site,
                                       const float (*a)[maxK],
                                       const float (*b)[maxN], Thread *warp) {
  using Columns = float __attribute__((vector_size(32), may_alias));
  using Floats = float __attribute__((vector_size(16)));
  using Integers = int32_t __attribute__((vector_size(16)));
  using Words = uint32_t __attribute__((vector_size(16)));
  unsigned depth = getDepth(site);
  for (unsigned row = 0; row < 8; row += 4) {
    for (unsigned column = 0; column < site.n; column += 8) {
      Columns upper[4] = {}, lower[4] = {};
      for (unsigned k = 0; k < depth; ++k) {
        Columns factor = *reinterpret_cast<const Columns *>(&b[k][column]);
#pragma GCC unroll 4
        for (unsigned i = 0; i < 4; ++i) {
          upper[i] += a[row + i][k] * factor;
          lower[i] += a[row + i + 8][k] * factor;
        }
      }
#pragma GCC unroll 16
      for (unsigned lane = 0; lane < 16; ++lane) {
        unsigned i = lane / 4, j = 2 * (lane % 4);
        Floats sum = {upper[i][j], upper[i][j + 1], lower[i][j],
                      lower[i][j + 1]};
        uint32_t *registers = warp[4 * row + lane].registers + column / 2;
        Words words = {};
        if (site.accumulates)
          memcpy(&words, registers, sizeof(words));
        if (site.a == Element::I8)
          words += Words(__builtin_convertvector(sum, Integers));
        else
          words = Words(Floats(words) + sum);
        memcpy(registers, &words, sizeof(words));
      }
    }
  }
}

/// m16n8k4 in fp64. Lane l has column l % 4 of a in row l / 4 and in the row 8
/// below it, and row l % 4 of b in column l / 4. Each step is a fused
/// multiply-add.
static void multiplyDoubles(Thread *warp) {
  struct Fragments {
    double sums[4], a[2], b;
  } lanes[warpSize];
  for (unsigned lane = 0; lane < warpSize; ++lane)
    memcpy(&lanes[lane], warp[lane].registers, sizeof(Fragments));
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    double *sums = lanes[lane].sums;
    for (unsigned i = 0; i < 4; ++i)
      for (unsigned k = 0; k < 4; ++k)
        sums[i] = std::fma(lanes[lane / 4 * 4 + k].a[i / 2],
                           lanes[(2 * (lane % 4) + i % 2) * 4 + k].b, sums[i]);
    memcpy(warp[lane].registers, sums, sizeof(Fragments::sums));
  }
}

static void multiplyFragments(const ProductSite &site, Thread *warp) {
  Operands &operands = getOperands();
  decodeFragmentsA(
      site.a, [&](unsigned lane) { return warp[lane].registers + 4; },
      operands.a);
  // Register i of b holds column l / 4, from byte 4 (l % 4) + 16 i of K on.
  withDecoder(site.b, [&](auto decoder) {
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      const uint32_t *b = warp[lane].registers + 8;
      for (unsigned i = 0; i < 2; ++i) {
        unsigned k = (4 * (lane % 4) + 16 * i) / decoder.elementBytes;
        decoder.template decode<4>(&b[i], &operands.b[k][lane / 4], maxN);
      }
    }
  });
  multiply(site, operands.a, operands.b, warp);
}

void rt::mma(Thread &thread, const ProductSite &site, uint32_t *registers) {
  thread.registers = registers;
  if (!thread.block->gatherWarp(thread, site))
    return;
  if (site.a == Element::F64)
    multiplyDoubles(thread.getWarp());
  else
    multiplyFragments(site, thread.getWarp());
  thread.block->releaseWarp(thread);
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

namespace {

/// Reads rows of an operand in shared memory for a warpgroup.
struct OperandReader {
  const ProductSite &site;
  Epoch epoch;
  Element element;
  Descriptor descriptor;
  bool transposed;
  /// Element (mn, k) goes to `out[mn * mnStride + k * kStride]`.
  float *out;
  size_t mnStride, kStride;

  /// `readers` are one lane of each warp that must be able to see the rows.
  void read(unsigned firstRow, unsigned rows,
            llvm::ArrayRef<const Thread *> readers) const;
};

} // namespace

void OperandReader::read(unsigned firstRow, unsigned rows,
                         llvm::ArrayRef<const Thread *> readers) const {
  const Thread &first = *readers.front();
  Block &block = *first.block;
  if (descriptor.baseOffset != 0)
    block.fail(first, site, "illegal-instruction",
               "the base offset of a wgmma descriptor is not modelled");
  unsigned depth = getDepth(site);
  auto forEachChunk = [&](auto visit) {
    for (unsigned mn = firstRow; mn < firstRow + rows;
         mn += transposed ? 8 : 1) {
      if (transposed)
        for (unsigned k = 0; k < depth; ++k)
          visit(descriptor.getMNMajorChunk(mn / 8, k), mn, k);
      else
        for (unsigned half = 0; half < 2; ++half)
          visit(descriptor.getKMajorChunk(mn, half), mn, half * depth / 2);
    }
  };
  if (block.checksCompiler) {
    llvm::SmallVector<uint32_t, size_t(2) * maxN> chunks;
    forEachChunk([&](uint32_t address, unsigned, unsigned) {
      chunks.push_back(address);
    });
    block.trackOperand(readers, site, chunks, epoch);
  }
  withDecoder(element, [&](auto decoder) {
    forEachChunk([&](uint32_t address, unsigned mn, unsigned k) {
      const char *chunk = block.getShared(first, site, address, 16, 16);
      decoder.template decode<16>(chunk, out + mn * mnStride + k * kStride,
                                  transposed ? mnStride : kStride);
    });
  });
}

static Agent getWgmmaAgent(const Thread &thread) {
  return thread.block->getAgent(Block::AgentKind::Wgmma,
                                thread.id / warpgroupSize);
}

static void runWgmma(Thread *group, const ProductSite &site) {
  uint64_t a = group->operands[0], b = group->operands[1];
  for (const Thread &thread : llvm::ArrayRef(group, warpgroupSize))
    if (thread.operands[1] != b || (!site.registerA && thread.operands[0] != a))
      group->block->fail(thread, site, "illegal-instruction",
                         "a warpgroup's threads give different descriptors");

  // Warps that know the same need not all be checked.
  llvm::SmallVector<const Thread *, 4> readers = {group};
  for (unsigned id = warpSize; id < warpgroupSize; id += warpSize) {
    const Viewpoint &view = group[id].view, &last = readers.back()->view;
    if (view.now.shared != last.now.shared ||
        view.atFence.shared != last.atFence.shared)
      readers.push_back(&group[id]);
  }
  Operands &operands = getOperands();
  Epoch epoch{getWgmmaAgent(*group), group->wgmmas.issued};
  OperandReader readerA{
      site,          epoch, site.a, Descriptor(a), site.transposeA,
      operands.a[0], maxK,  1};
  OperandReader readerB{
      site,          epoch, site.b, Descriptor(b), site.transposeB,
      operands.b[0], 1,     maxN};
  readerB.read(0, site.n, readers);

  for (unsigned row = 0; row < maxM; row += 16) {
    Thread *warp = group + size_t(row) / 16 * warpSize;
    if (!site.registerA)
      readerA.read(row, 16, warp);
    else
      decodeFragmentsA(
          site.a,
          [&](unsigned lane) {
            return llvm::bit_cast<uint32_t *>(warp[lane].operands[0]);
          },
          &operands.a[row]);
    multiply(site, &operands.a[row], operands.b, warp);
  }
}

uint32_t rt::wgmma(Thread &thread, const ProductSite &site, uint64_t a,
                   uint64_t b, uint32_t *accumulators) {
  thread.operands = {a, b};
  thread.registers = accumulators;
  ++thread.wgmmas.issued;
  if (thread.block->gatherWarpgroup(thread, site)) {
    runWgmma(&thread - thread.id % warpgroupSize, site);
    thread.block->releaseWarpgroup(thread);
  }
  return thread.wgmmas.issued;
}

void rt::wgmmaCommit(Thread &thread) { thread.wgmmas.commit(); }

void rt::wgmmaWait(Thread &thread, const Site &site, uint32_t pending,
                   uint32_t carriesRegisters) {
  AsyncGroups &wgmmas = thread.wgmmas;
  wgmmas.wait(pending);
  Block &block = *thread.block;
  if (!block.checksCompiler)
    return;
  if (pending == 0 && carriesRegisters && wgmmas.committed < wgmmas.issued)
    block.fail(thread, site, "missing-wait",
               "this wait does not cover a wgmma that was never committed");
  block.lessons.teach(thread.view, {getWgmmaAgent(thread), wgmmas.finished});
}

uint32_t rt::keepIfRunning(Thread &thread, uint32_t number) {
  return number > thread.wgmmas.finished ? number : 0;
}

void rt::useAccumulator(Thread &thread, const Site &site, uint32_t number) {
  if (number != 0 && thread.block->checksCompiler)
    thread.block->fail(thread, site, "missing-wait",
                       "an accumulator is used before a wait has ended its "
                       "wgmma and carried it through");
}
