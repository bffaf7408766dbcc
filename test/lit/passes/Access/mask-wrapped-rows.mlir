// RUN: tegula-opt %s --mask-wrapped-rows | FileCheck %s

!column = tensor<16x1xi32>
!indices = tensor<16x16xi32>
!pointers = tensor<16x16x!tile.ptr<f32>>
!matrix = tensor<16x16xf32>

// CHECK-LABEL: @dead_rows
// CHECK-SAME: tile.assumptions
// CHECK-NOT: arith.remsi
// CHECK: tile.load %{{[0-9]+}}, %
func.func @dead_rows(%a: !tile.ptr<f32>, %out: !tile.ptr<f32>, %m: i32) {
  %zeros = arith.constant dense<0.0> : !matrix
  %range = tile.range 0 : tensor<16xi32>
  %i = tile.reshape %range : tensor<16xi32> -> !column
  %ms = tile.splat %m : !column
  %wrapped = arith.remsi %i, %ms : !column
  %offsets = tile.broadcast %wrapped : !column -> !indices
  %as = tile.splat %a : !pointers
  %p = tile.addptr %as, %offsets : !pointers, !indices
  %left = tile.load %p : !pointers
  %product = tile.dot %left, %zeros, %zeros : !matrix, !matrix -> !matrix
  %bounds = tile.splat %m : !column
  %inside = arith.cmpi slt, %i, %bounds : !column
  %mask = tile.broadcast %inside : tensor<16x1xi1> -> tensor<16x16xi1>
  %outs = tile.splat %out : !pointers
  tile.store %outs, %product, %mask : !pointers
  return
}

// CHECK-LABEL: @stored_rows
// CHECK: arith.remsi
// CHECK: tile.load %{{[0-9]+}} :
func.func @stored_rows(%a: !tile.ptr<f32>, %out: !tile.ptr<f32>, %m: i32, %rows: i32) {
  %zeros = arith.constant dense<0.0> : !matrix
  %range = tile.range 0 : tensor<16xi32>
  %i = tile.reshape %range : tensor<16xi32> -> !column
  %ms = tile.splat %m : !column
  %wrapped = arith.remsi %i, %ms : !column
  %offsets = tile.broadcast %wrapped : !column -> !indices
  %as = tile.splat %a : !pointers
  %p = tile.addptr %as, %offsets : !pointers, !indices
  %left = tile.load %p : !pointers
  %product = tile.dot %left, %zeros, %zeros : !matrix, !matrix -> !matrix
  %bounds = tile.splat %rows : !column
  %inside = arith.cmpi slt, %i, %bounds : !column
  %mask = tile.broadcast %inside : tensor<16x1xi1> -> tensor<16x16xi1>
  %outs = tile.splat %out : !pointers
  tile.store %outs, %product, %mask : !pointers
  return
}
