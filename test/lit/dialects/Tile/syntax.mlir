// Every op survives its own syntax and the generic one.
// RUN: tegula-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

#layout = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [0, 32]>

// CHECK-LABEL: @program
func.func @program(%c: i1, %x: tensor<8xi32>) {
  // CHECK: tile.program_id 2
  %0 = tile.program_id 2
  %1 = tile.num_programs 0
  %2 = tile.timer
  tile.assume %c
  // CHECK: tile.assert %{{.*}}, "a \22quoted\22 word" : i1
  tile.assert %c, "a \"quoted\" word" : i1
  tile.print "x"(%x) {hex, is_signed = array<i32: 1>} : tensor<8xi32>
  // CHECK: tile.print "alone"()
  tile.print "alone"() {is_signed = array<i32>}
  tile.barrier
  return
}

// CHECK-LABEL: @shapes
func.func @shapes(%n: i32) {
  // CHECK: tile.range -3 : tensor<5xi32>
  %0 = tile.range -3 : tensor<5xi32>
  %1 = tile.splat %n : tensor<5x2xi32>
  %2 = tile.reshape %0 : tensor<5xi32> -> tensor<5x1xi32>
  %3 = tile.broadcast %2 : tensor<5x1xi32> -> tensor<5x7xi32>
  // CHECK: tile.permute %{{.*}} [1, 0]
  %4 = tile.permute %3 [1, 0] : tensor<5x7xi32> -> tensor<7x5xi32>
  // CHECK: tile.window %{{.*}} [-1, 2]
  %5 = tile.window %4 [-1, 2] : tensor<7x5xi32> -> tensor<9x2xi32>
  %6 = tile.gather %3[%1] axis 1 : tensor<5x7xi32>, tensor<5x2xi32> -> tensor<5x2xi32>
  // CHECK: tensor<5x7xi32, #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [0, 32]>>
  %7 = tile.convert_layout %3 : tensor<5x7xi32> -> tensor<5x7xi32, #layout>
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%p: !tile.ptr<f32>, %x: tensor<4xf32>) {
  %0 = tile.cast %x {is_unsigned} : tensor<4xf32> -> tensor<4xi8>
  // CHECK: tile.ptr_to_int %{{.*}} : !tile.ptr<f32> -> i64
  %1 = tile.ptr_to_int %p : !tile.ptr<f32> -> i64
  %2 = tile.int_to_ptr %1 : i64 -> !tile.ptr<i8>
  %3 = tile.ptr_cast %2 : !tile.ptr<i8> -> !tile.ptr<f16>
  %4 = tile.addptr %p, %1 : !tile.ptr<f32>, i64
  %5 = tile.hint %4 {divisibility = array<i64: 16>} : !tile.ptr<f32>
  %6 = tile.extern "__nv_tanhf"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %7 = tile.inline_asm "mov.u32 $0, %smid;", "=r"() {pack = 1 : i32} : () -> i32
  return
}

// CHECK-LABEL: @memory
func.func @memory(%p: tensor<4x!tile.ptr<f32>>, %m: tensor<4xi1>, %q: !tile.ptr<f32>, %n: i32, %s: i64) {
  %0 = tile.load %p {is_volatile} : tensor<4x!tile.ptr<f32>>
  %1 = tile.load %p, %m : tensor<4x!tile.ptr<f32>>
  // CHECK: tile.load %{{.*}}, %{{.*}}, %{{.*}} {cache = #tile<load_cache cg>, evict = #tile<eviction last>} : tensor<4x!tile.ptr<f32>>
  %2 = tile.load %p, %m, %0 {cache = #tile<load_cache cg>, evict = #tile<eviction last>} : tensor<4x!tile.ptr<f32>>
  tile.store %p, %2, %m : tensor<4x!tile.ptr<f32>>
  // CHECK: tile.atomic_rmw fadd acq_rel gpu
  %3 = tile.atomic_rmw fadd acq_rel gpu %p, %2, %m : tensor<4x!tile.ptr<f32>>
  %4 = tile.atomic_cas relaxed sys %p, %2, %3 : tensor<4x!tile.ptr<f32>>
  // CHECK: tile.make_descriptor %{{.*}} shape [%{{.*}}] strides [%{{.*}}] {nan_fill}
  %d = tile.make_descriptor %q shape [%n] strides [%s] {nan_fill} : !tile.ptr<f32> -> !tile.descriptor<tensor<4xf32>>
  %5 = tile.descriptor_load %d[%n] : !tile.descriptor<tensor<4xf32>> -> tensor<4xf32>
  tile.descriptor_store %d[%n], %5 : !tile.descriptor<tensor<4xf32>>, tensor<4xf32>
  return
}

// CHECK-LABEL: @compute
func.func @compute(%a: tensor<2x3x5xf8E5M2>, %b: tensor<2x5x7xf8E4M3FN>, %c: tensor<2x3x7xf32>, %i: tensor<6xi32>, %m: tensor<6xi1>) {
  %0 = tile.dot %a, %b, %c {engine = #tile<engine mma>} : tensor<2x3x5xf8E5M2>, tensor<2x5x7xf8E4M3FN> -> tensor<2x3x7xf32>
  // CHECK: tile.reduce %{{.*}}, %{{.*}} axis 0 : tensor<6xi32>, tensor<6xi1> -> i32, i1
  %1:2 = tile.reduce %i, %m axis 0 : tensor<6xi32>, tensor<6xi1> -> i32, i1 {
  ^bb0(%x: i32, %p: i1, %y: i32, %q: i1):
    tile.yield %x, %q : i32, i1
  }
  %2 = tile.scan %i axis 0 {reverse} : tensor<6xi32> -> tensor<6xi32> {
  ^bb0(%x: i32, %y: i32):
    tile.yield %1#0 : i32
  }
  %3 = tile.histogram %i, %m : tensor<6xi32> -> tensor<10xi32>
  return
}
