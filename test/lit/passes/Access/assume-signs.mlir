// RUN: tegula-opt %s -split-input-file --assume-signs | FileCheck %s

!line = tensor<64xi32>

// The launch can bound the first dividend, but not the one that is loaded.
// CHECK-LABEL: @remainders
// CHECK-SAME: tile.assumptions
// CHECK: arith.remui
// CHECK: arith.remsi
func.func @remainders(%starts: !tile.ptr<i32>, %n: i32) -> (!line, !line) {
  %c64 = arith.constant 64 : i32
  %i = tile.range 0 : !line
  %ns = tile.splat %n : !line
  %pid = tile.program_id 0
  %0 = arith.muli %pid, %c64 : i32
  %1 = tile.splat %0 : !line
  %2 = arith.addi %1, %i : !line
  %3 = arith.remsi %2, %ns : !line
  %10 = tile.load %starts : !tile.ptr<i32>
  %11 = tile.splat %10 : !line
  %12 = arith.addi %11, %i : !line
  %13 = arith.remsi %12, %ns : !line
  return %3, %13 : !line, !line
}

// -----

// CHECK-LABEL: @refuted
// CHECK-NOT: tile.assumptions
// CHECK: arith.remsi
module attributes {tile.refuted = -1 : i64} {
  func.func @refuted(%n: i32) -> tensor<64xi32> {
    %i = tile.range 0 : tensor<64xi32>
    %ns = tile.splat %n : tensor<64xi32>
    %0 = arith.remsi %i, %ns : tensor<64xi32>
    return %0 : tensor<64xi32>
  }
}
