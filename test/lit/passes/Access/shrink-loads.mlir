// RUN: tegula-opt %s --shrink-loads | FileCheck %s

!line = tensor<64xi32>
!pointers = tensor<64x!tile.ptr<i8>>

// CHECK-LABEL: @pairs
// CHECK: %[[HALF:.*]] = tile.load {{.*}} : tensor<32x!tile.ptr<i8>>
// CHECK: %[[COLUMN:.*]] = tile.reshape %[[HALF]]
// CHECK: tile.broadcast %[[COLUMN]] : tensor<32x1xi8> -> tensor<32x2xi8>
// CHECK-NOT: tile.load
func.func @pairs(%x: !tile.ptr<i8>) -> tensor<64xi8> {
  %two = arith.constant dense<2> : !line
  %i = tile.range 0 : !line
  %halves = arith.divui %i, %two : !line
  %base = tile.splat %x : !pointers
  %p = tile.addptr %base, %halves : !pointers, !line
  %0 = tile.load %p : !pointers
  return %0 : tensor<64xi8>
}

// CHECK-LABEL: @mask_may_split_a_pair
// CHECK: tile.load {{.*}} : tensor<64x!tile.ptr<i8>>
func.func @mask_may_split_a_pair(%x: !tile.ptr<i8>, %n: i32) -> tensor<64xi8> {
  %two = arith.constant dense<2> : !line
  %i = tile.range 0 : !line
  %ns = tile.splat %n : !line
  %inside = arith.cmpi slt, %i, %ns : !line
  %halves = arith.divui %i, %two : !line
  %base = tile.splat %x : !pointers
  %p = tile.addptr %base, %halves : !pointers, !line
  %0 = tile.load %p, %inside : !pointers
  return %0 : tensor<64xi8>
}
