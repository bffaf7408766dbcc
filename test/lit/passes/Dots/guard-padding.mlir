// RUN: tegula-opt %s --guard-padding | FileCheck %s --implicit-check-not=tile.window

// To the next instruction, and not to the next power of two.
// CHECK-LABEL: @padded
// CHECK-DAG: tile.window {{.*}} : tensor<5x70xf16> -> tensor<16x80xf16>
// CHECK-DAG: tile.window {{.*}} : tensor<70x17xf16> -> tensor<80x24xf16>
// CHECK-DAG: tile.window {{.*}} : tensor<5x17xf32> -> tensor<16x24xf32>
// CHECK: %[[DOT:.*]] = tile.dot {{.*}} {engine = #tile<engine mma>}
// CHECK: tile.window %[[DOT]] [0, 0] : tensor<16x24xf32> -> tensor<5x17xf32>
func.func @padded(%a: tensor<5x70xf16>, %b: tensor<70x17xf16>, %c: tensor<5x17xf32>) {
  %0 = tile.dot %a, %b, %c {engine = #tile<engine mma>} : tensor<5x70xf16>, tensor<70x17xf16> -> tensor<5x17xf32>
  return
}

// CHECK-LABEL: @operands_are_padded_outside_the_loop
// CHECK-COUNT-2: tile.window {{.*}} -> tensor<{{16x8|8x16}}xf32>
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.dot {{.*}} {engine = #tile<engine mma>, tf32}
func.func @operands_are_padded_outside_the_loop(%a: tensor<16x5xf32>, %b: tensor<5x16xf32>, %c: tensor<16x16xf32>, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = tile.dot %a, %b, %c {engine = #tile<engine mma>, tf32} : tensor<16x5xf32>, tensor<5x16xf32> -> tensor<16x16xf32>
  }
  return
}

// CHECK-LABEL: @integer_wgmma_takes_sixteen_columns
// CHECK: tile.window {{.*}} -> tensor<32x48xi8>
// CHECK: tile.window {{.*}} -> tensor<64x48xi32>
// CHECK: tile.window {{.*}} -> tensor<64x40xi32>
func.func @integer_wgmma_takes_sixteen_columns(%a: tensor<64x32xi8>, %b: tensor<32x40xi8>, %c: tensor<64x40xi32>) {
  %0 = tile.dot %a, %b, %c {engine = #tile<engine wgmma>} : tensor<64x32xi8>, tensor<32x40xi8> -> tensor<64x40xi32>
  return
}

// CHECK-LABEL: @left_alone
func.func @left_alone(%a: tensor<80x80xf16>, %c: tensor<80x80xf32>, %x: tensor<3x3xf32>) {
  %0 = tile.dot %a, %a, %c {engine = #tile<engine mma>} : tensor<80x80xf16>, tensor<80x80xf16> -> tensor<80x80xf32>
  %1 = tile.dot %x, %x, %x {engine = #tile<engine fma>} : tensor<3x3xf32>, tensor<3x3xf32> -> tensor<3x3xf32>
  return
}
