//===- KernelInfo.h - What a launch needs to know of a kernel ---*- C++ -*-===//
//
// Plain data, shared by the driver's launch path and the simulator. It includes
// no MLIR header, so that neither has to.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ABI_KERNELINFO_H
#define TEGULA_ABI_KERNELINFO_H

#include "tegula/Support/IntervalCheck.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llvm::json {
class Path;
class Value;
} // namespace llvm::json

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace tegula {

enum class ParameterType : uint8_t {
  Pointer,
  I1,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
};

/// "ptr", or the type as MLIR spells it.
const char *getName(ParameterType type);
std::optional<ParameterType> parseParameterType(std::string_view name);
unsigned getSizeInBytes(ParameterType type);

struct Parameter {
  std::string name;
  ParameterType type = ParameterType::Pointer;
  bool written = false;
};

/// A sum of products of a constant and integer or pointer parameters.
struct Polynomial {
  struct Term {
    int64_t coefficient = 0;
    std::vector<unsigned> parameters;
  };
  std::vector<Term> terms;
};

constexpr unsigned maxTensorMapRank = 5;
constexpr unsigned maxTensorMaps = 64;

/// A TMA tensor map, as a function of the arguments. Dimensions are listed
/// outermost first.
struct TensorMapInfo {
  unsigned elementBytes = 0;
  /// The element type as MLIR spells it. It matters only with `nanFill`.
  std::string element;
  std::vector<uint32_t> box;
  unsigned swizzleBytes = 0;
  bool nanFill = false;
  Polynomial address;
  std::vector<Polynomial> shape;
  /// In bytes, for all but the last dimension.
  std::vector<Polynomial> strides;
};

/// The run-time half of a tensor map, ordered as in TensorMapInfo. Unused
/// entries are zero.
struct TensorMapValues {
  uint64_t address = 0;
  std::array<int64_t, maxTensorMapRank> shape = {};
  std::array<int64_t, maxTensorMapRank - 1> strides = {};

  bool operator==(const TensorMapValues &other) const {
    return address == other.address && shape == other.shape &&
           strides == other.strides;
  }
};

struct KernelInfo {
  std::string name;
  /// The module's `tile.target`.
  std::string target;
  /// Those that the caller passes. The grid's extents follow them if the kernel
  /// takes those, and then the tensor maps.
  std::vector<Parameter> parameters;
  std::vector<TensorMapInfo> tensorMaps;
  unsigned threads = 0;
  unsigned sharedBytes = 0;
  /// This many neighbours along axis 0 form a cluster, where the grid allows.
  unsigned clusterSize = 1;
  /// Whether it may start before the kernel ahead of it in the stream has
  /// ended.
  bool dependent = false;
  /// Whether all of its programs must be resident at once.
  bool cooperative = false;
  /// Whether any number of blocks along axis 0 share out the grid's programs,
  /// of which there are fewer than 2^31.
  bool takesGrid = false;
  /// If so, whether further rows of blocks, along axis 1, can take over the
  /// last programs, one for each block.
  bool leavesRounds = false;
  /// If so, a program can keep up to this many blocks busy.
  unsigned programParts = 1;
  /// Whether it may write through an address that no parameter gave.
  bool writesUntraced = false;
  /// Bounds on its integers that the code relies on.
  std::vector<IntervalStep> assumptions;

  /// The place of the first tensor map among all that the code is passed.
  size_t getFirstTensorMap() const {
    return parameters.size() + (takesGrid ? 3 : 0);
  }

  /// The rows of `blocks` with which to run `programs`. On an H100, attention
  /// was fastest with a seventh of its programs in the further rows.
  uint32_t countBlockRows(uint64_t programs, uint32_t blocks) const {
    constexpr uint64_t share = 7, most = 64;
    uint64_t rounds = (programs + blocks - 1) / blocks;
    return leavesRounds && rounds > 1
               ? 1 + std::clamp<uint64_t>(rounds / share, 1, most)
               : 1;
  }

  /// The blocks in each cluster of a launch.
  unsigned getClusterSize(const uint32_t grid[3]) const {
    return grid[0] % clusterSize == 0 ? clusterSize : 1;
  }

  /// Returns a bit for each group of assumptions that may not hold in a launch.
  uint64_t findRefuted(const uint32_t grid[3], void *const *arguments) const;
  /// Takes steps from IR or JSON, if they are safe to run on the parameters.
  bool setAssumptions(const std::vector<int64_t> &words);

  /// `arguments[i]` points to the value of parameter i. Integers are signed.
  TensorMapValues evaluate(const TensorMapInfo &map,
                           void *const *arguments) const;
};

/// Says why the hardware would refuse these values, if it would.
std::optional<std::string> findTensorMapError(const TensorMapInfo &map,
                                              const TensorMapValues &values);

/// Reads the kernel of a module of per-thread code, or emits a diagnostic.
std::optional<KernelInfo> readKernelInfo(mlir::ModuleOp module);

llvm::json::Value toJSON(const KernelInfo &info);
bool fromJSON(const llvm::json::Value &value, KernelInfo &info,
              llvm::json::Path path);

} // namespace tegula

#endif // TEGULA_ABI_KERNELINFO_H
