//===- TileDialect.td - The tile dialect -------------------*- tablegen -*-===//

#ifndef TEGULA_TILE_DIALECT_TD
#define TEGULA_TILE_DIALECT_TD

include "mlir/IR/DialectBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tegula::tile";
  let summary = "What one program of a kernel does to whole tiles";
  let description = [{
    A tile is a ranked tensor of rank 1 to 32, with positive extents and at
    most 2^20 elements. Its elements are `i1`, `i8` to `i64`, `f8E4M3FN`,
    `f8E5M2`, `f16`, `bf16`, `f32`, `f64` or pointers. A scalar has one of these
    types itself.

    The dialect holds only what upstream lacks. Arithmetic and control flow are
    `arith`, `math` and `scf`. Integers wrap, on the way to an address too.
    Nothing broadcasts implicitly.

    In canonical form, work is done on the smallest value that can hold it:
    elementwise ops come before `tile.splat` and `tile.broadcast`. The only
    constant tiles are splats.

    | Attribute | On | Meaning |
    |---|---|---|
    | `tile.target` | module | `sm_80`, `sm_86`, `sm_87`, `sm_89`, `sm_90` or `sm_90a` |
    | `tile.shared_limit` | module | the bytes of shared memory that a program may have, where the GPU has fewer than the target |
    | `tile.refuted` | module | a bit for each group of assumptions that no pass may make |
    | `tile.assumptions` | kernel | bounds on its integers that each launch checks, as the steps of `Support/IntervalCheck.h` |
    | `tile.bounded` | `tile.addptr`, `arith.extsi` | its 32-bit operand is at least -2^30 |
    | `tile.num_warps` | kernel, or any op with a region | the warps that run the region: a power of two, 1 to 32 |
    | `tile.num_stages` | kernel, loop | the depth of the load pipeline |
    | `tile.maxnreg` | kernel | the most registers that a thread may use |
    | `tile.dependent` | kernel | it may start before the kernel ahead of it in the stream has ended; if it has no `tile.grid_wait`, it begins with one |
    | `tile.cooperative` | kernel | all programs of a launch are resident at once |
    | `tile.multicast` | kernel | true or false: whether neighbouring programs share their loads; without it the compiler decides |
    | `tile.no_fp_fusion` | kernel | multiplies and adds round separately |
    | `tile.check_bounds` | kernel | each access is checked against the storage of its tensor |
    | `tile.writes_untraced` | kernel | it may write through an address that no parameter gave |
    | `tile.unroll` | loop | the unroll factor |
    | `tile.warp_specialize`, `tile.flatten`, `tile.no_licm` | loop | the options of `tl.range` |
    | `tile.independent` | loop | no iteration accesses global memory that another iteration writes |
    | `tile.fallback` | `scf.if` | its else branch is a slow copy of the kernel that is not meant to run, and gets no remarks |
    | `tile.name` | parameter | its name in the source |
    | `tile.divisibility` | parameter | a power of two that divides it; in bytes for a pointer |
    | `tile.nonnegative` | parameter | it is not negative |
    | `tile.storage` | parameter | pointers with different numbers never reach the same memory; one without a number may overlap any other |
    | `tile.written` | parameter | the kernel may write through it |
  }];

  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasCanonicalizer = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;

  let extraClassDeclaration = [{
  private:
    void registerTypesAndAttributes();

  public:
  }];
}

#endif // TEGULA_TILE_DIALECT_TD
