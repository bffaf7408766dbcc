// RUN: tegula-opt %s --skip-masks 2>/dev/null | FileCheck %s

!indices = tensor<64x64xi32>
!mask = tensor<64x64xi1>
!scores = tensor<64x64xf32>

// The corners decide an inequality, but not whether some element equals a number.
// CHECK-LABEL: @masks
// CHECK: %[[DOT:.*]] = tile.dot
// CHECK: %[[KEPT:.*]] = scf.if
// CHECK-NEXT: scf.yield %[[DOT]]
// CHECK: arith.select {{.*}}, %[[DOT]],
// CHECK-NOT: scf.if
// CHECK: arith.select {{.*}}, %[[KEPT]],
func.func @masks(%a: tensor<64x64xf16>, %n: i32) -> !scores {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zeros = arith.constant dense<0.0> : !scores
  %range = tile.range 0 : tensor<64xi32>
  %row = tile.reshape %range : tensor<64xi32> -> tensor<1x64xi32>
  %j = tile.broadcast %row : tensor<1x64xi32> -> !indices
  %ns = tile.splat %n : !indices
  %0 = scf.for %first = %c0 to %n step %c64 iter_args(%sum = %zeros) -> !scores : i32 {
    %firsts = tile.splat %first : !indices
    %keys = arith.addi %firsts, %j : !indices
    %dot = tile.dot %a, %a, %sum : tensor<64x64xf16>, tensor<64x64xf16> -> !scores
    %inside = arith.cmpi slt, %keys, %ns : !indices
    %kept = arith.select %inside, %dot, %zeros : !mask, !scores
    %differs = arith.cmpi ne, %keys, %ns : !indices
    %others = arith.select %differs, %kept, %zeros : !mask, !scores
    scf.yield %others : !scores
  }
  return %0 : !scores
}
