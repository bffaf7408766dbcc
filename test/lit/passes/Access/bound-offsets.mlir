// RUN: tegula-opt %s --bound-offsets | FileCheck %s

!line = tensor<64xi32>
!pointers = tensor<64x!tile.ptr<f32>>

// The first offset is proved, the second is left to the launch, and the third is loaded.
// CHECK-LABEL: @offsets
// CHECK-SAME: tile.assumptions
// CHECK-COUNT-2: tile.addptr {{.*}} {tile.bounded}
// CHECK-NOT: tile.bounded
func.func @offsets(%base: !tile.ptr<f32>, %starts: !tile.ptr<i32>, %n: i32) {
  %bases = tile.splat %base : !pointers
  %i = tile.range 0 : !line
  %0 = tile.addptr %bases, %i : !pointers, !line
  %1 = tile.splat %n : !line
  %2 = arith.addi %1, %i : !line
  %3 = tile.addptr %bases, %2 : !pointers, !line
  %10 = tile.load %starts : !tile.ptr<i32>
  %11 = tile.splat %10 : !line
  %12 = arith.addi %11, %i : !line
  %13 = tile.addptr %bases, %12 : !pointers, !line
  return
}
