// RUN: tegula-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @before_splat
// CHECK-SAME: (%[[P:.*]]: !tile.ptr<f32>, %[[N:.*]]: i32)
// CHECK: %[[TWICE:.*]] = arith.muli %[[N]], %{{.*}} : i32
// CHECK: %[[MOVED:.*]] = tile.addptr %[[P]], %[[TWICE]] : !tile.ptr<f32>, i32
// CHECK: tile.splat %[[MOVED]]
func.func @before_splat(%p: !tile.ptr<f32>, %n: i32) -> tensor<8x!tile.ptr<f32>> {
  %two = arith.constant dense<2> : tensor<8xi32>
  %ps = tile.splat %p : tensor<8x!tile.ptr<f32>>
  %ns = tile.splat %n : tensor<8xi32>
  %twice = arith.muli %ns, %two : tensor<8xi32>
  %moved = tile.addptr %ps, %twice : tensor<8x!tile.ptr<f32>>, tensor<8xi32>
  return %moved : tensor<8x!tile.ptr<f32>>
}

// CHECK-LABEL: @groups_and_hints_need_their_tile
// CHECK: tile.inline_asm {{.*}} -> tensor<8xi8>
// CHECK: tile.hint {{.*}} : tensor<8xi8>
func.func @groups_and_hints_need_their_tile(%n: i8) -> (tensor<8xi8>, tensor<8xi8>) {
  %ns = tile.splat %n : tensor<8xi8>
  %0 = tile.inline_asm "not.b32 $0, $1;", "=r,r"(%ns) {pack = 4 : i32, pure} : (tensor<8xi8>) -> tensor<8xi8>
  %1 = tile.hint %ns {divisibility = array<i64: 4>} : tensor<8xi8>
  return %0, %1 : tensor<8xi8>, tensor<8xi8>
}

// CHECK-LABEL: @before_broadcast
// CHECK: %[[SMALL:.*]] = arith.cmpi slt, {{.*}} : tensor<4x1xi32>
// CHECK: tile.broadcast %[[SMALL]] : tensor<4x1xi1> -> tensor<4x8xi1>
// CHECK: arith.addi {{.*}} : tensor<4x8xi32>
func.func @before_broadcast(%i: tensor<4x1xi32>, %j: tensor<1x8xi32>, %n: i32) -> (tensor<4x8xi1>, tensor<4x8xi32>) {
  %is = tile.broadcast %i : tensor<4x1xi32> -> tensor<4x8xi32>
  %ns = tile.splat %n : tensor<4x8xi32>
  %less = arith.cmpi slt, %is, %ns : tensor<4x8xi32>
  %js = tile.broadcast %j : tensor<1x8xi32> -> tensor<4x8xi32>
  %sum = arith.addi %is, %js : tensor<4x8xi32>
  return %less, %sum : tensor<4x8xi1>, tensor<4x8xi32>
}

// CHECK-LABEL: @branch_becomes_tile_select
// CHECK: %[[MASK:.*]] = tile.splat %{{.*}} : tensor<8xi1>
// CHECK: arith.select %[[MASK]]
func.func @branch_becomes_tile_select(%c: i1, %x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %0 = scf.if %c -> tensor<8xf32> {
    scf.yield %x : tensor<8xf32>
  } else {
    scf.yield %y : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @chains
// CHECK-SAME: (%[[X:.*]]: tensor<2x3x4xf32>, %[[Y:.*]]: tensor<1x1xf32>, %[[Z:.*]]: tensor<1x4xf32>)
// CHECK-NEXT: %[[P:.*]] = tile.permute %[[X]] [2, 1, 0]
// CHECK-NEXT: %[[B:.*]] = tile.broadcast %[[Y]] : tensor<1x1xf32> -> tensor<2x3xf32>
// CHECK-NEXT: %[[R:.*]] = tile.reshape %[[Z]] : tensor<1x4xf32> -> tensor<4x1xf32>
// CHECK-NEXT: %[[T:.*]] = tile.broadcast %[[R]]
// CHECK-NEXT: return %[[X]], %[[P]], %[[B]], %[[T]]
func.func @chains(%x: tensor<2x3x4xf32>, %y: tensor<1x1xf32>, %z: tensor<1x4xf32>)
    -> (tensor<2x3x4xf32>, tensor<4x3x2xf32>, tensor<2x3xf32>, tensor<4x2xf32>) {
  %0 = tile.reshape %x : tensor<2x3x4xf32> -> tensor<24xf32>
  %1 = tile.reshape %0 : tensor<24xf32> -> tensor<2x3x4xf32>
  %2 = tile.permute %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %3 = tile.permute %2 [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  %4 = tile.broadcast %y : tensor<1x1xf32> -> tensor<2x1xf32>
  %5 = tile.broadcast %4 : tensor<2x1xf32> -> tensor<2x3xf32>
  %6 = tile.broadcast %z : tensor<1x4xf32> -> tensor<2x4xf32>
  %7 = tile.permute %6 [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  return %1, %3, %5, %7 : tensor<2x3x4xf32>, tensor<4x3x2xf32>, tensor<2x3xf32>, tensor<4x2xf32>
}

// CHECK-LABEL: @windows
// CHECK-SAME: (%[[X:.*]]: tensor<8xi32>)
// CHECK: %[[SLICE:.*]] = tile.window %[[X]] [2]
// CHECK: %[[INNER:.*]] = tile.window %[[X]] [3]
// CHECK: %[[PADDED:.*]] = tile.window %[[SLICE]] [-2]
// CHECK: %[[ONES:.*]] = tile.window %{{.*}} [0] : tensor<4xi32> -> tensor<8xi32>
// CHECK: %[[RANGE:.*]] = tile.range 12 : tensor<4xi32>
// CHECK: return %[[INNER]], %[[PADDED]], %[[ONES]], %[[RANGE]], %[[X]]
func.func @windows(%x: tensor<8xi32>) -> (tensor<2xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4xi32>, tensor<8xi32>) {
  %slice = tile.window %x [2] : tensor<8xi32> -> tensor<4xi32>
  %inner = tile.window %slice [1] : tensor<4xi32> -> tensor<2xi32>
  %padded = tile.window %slice [-2] : tensor<4xi32> -> tensor<8xi32>
  %ones = arith.constant dense<1> : tensor<4xi32>
  %half = tile.window %ones [0] : tensor<4xi32> -> tensor<8xi32>
  %range = tile.range 10 : tensor<8xi32>
  %part = tile.window %range [2] : tensor<8xi32> -> tensor<4xi32>
  %same = tile.window %x [0] : tensor<8xi32> -> tensor<8xi32>
  return %inner, %padded, %half, %part, %same : tensor<2xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4xi32>, tensor<8xi32>
}

// CHECK-LABEL: @constant_casts
// CHECK-DAG: arith.constant 2147483647 : i32
// CHECK-DAG: arith.constant 0 : i64
// CHECK-DAG: arith.constant -4.480000e+02 : f8E4M3FN
// CHECK-DAG: arith.constant 5.734400e+04 : f8E5M2
// CHECK-DAG: arith.constant 0x7C00 : f16
// CHECK-DAG: arith.constant 6.550400e+04 : f16
// CHECK-DAG: arith.constant dense<2.550000e+02> : tensor<4xbf16>
// CHECK-NOT: tile.cast
func.func @constant_casts() -> (i32, i64, f8E4M3FN, f8E5M2, f16, f16, tensor<4xbf16>) {
  %big = arith.constant 1.0e20 : f32
  %low = arith.constant -500.0 : f32
  %nan = arith.constant 0x7FC00000 : f32
  %inf = arith.constant 0x7F800000 : f32
  %ones = arith.constant dense<-1> : tensor<4xi8>
  %0 = tile.cast %big : f32 -> i32
  %1 = tile.cast %nan : f32 -> i64
  %2 = tile.cast %low : f32 -> f8E4M3FN
  %3 = tile.cast %inf : f32 -> f8E5M2
  %4 = tile.cast %big : f32 -> f16
  %5 = tile.cast %big {toward_zero} : f32 -> f16
  %6 = tile.cast %ones {is_unsigned} : tensor<4xi8> -> tensor<4xbf16>
  return %0, %1, %2, %3, %4, %5, %6 : i32, i64, f8E4M3FN, f8E5M2, f16, f16, tensor<4xbf16>
}

// CHECK-LABEL: @accesses
// CHECK-SAME: (%[[P:.*]]: !tile.ptr<f32>, %[[X:.*]]: f32)
// CHECK-NEXT: %[[V:.*]] = tile.load %[[P]] :
// CHECK-NEXT: tile.load %[[P]] {is_volatile}
// CHECK-NEXT: tile.store %[[P]], %[[X]] :
// CHECK-NEXT: tile.atomic_rmw fadd relaxed gpu %[[P]], %[[X]] :
// CHECK-NEXT: return %[[V]], %[[X]]
func.func @accesses(%p: !tile.ptr<f32>, %x: f32) -> (f32, f32) {
  %true = arith.constant true
  %false = arith.constant false
  %zero = arith.constant 0 : i32
  %same = tile.addptr %p, %zero : !tile.ptr<f32>, i32
  %address = tile.ptr_to_int %same : !tile.ptr<f32> -> i64
  %q = tile.int_to_ptr %address : i64 -> !tile.ptr<f32>
  %0 = tile.load %q, %true, %x : !tile.ptr<f32>
  %1 = tile.load %q, %false, %x : !tile.ptr<f32>
  %unused = tile.load %q : !tile.ptr<f32>
  %kept = tile.load %q {is_volatile} : !tile.ptr<f32>
  tile.store %q, %x, %true : !tile.ptr<f32>
  tile.store %q, %x, %false : !tile.ptr<f32>
  %2 = tile.atomic_rmw fadd relaxed gpu %q, %x, %true : !tile.ptr<f32>
  %3 = tile.atomic_rmw fadd relaxed gpu %q, %x, %false : !tile.ptr<f32>
  tile.assert %true, "never" : i1
  tile.assume %true
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @dot_takes_the_addend
// CHECK: %[[C:.*]] = tile.load
// CHECK-NEXT: %[[D:.*]] = tile.dot %{{.*}}, %{{.*}}, %[[C]]
// CHECK-NEXT: return %[[D]]
func.func @dot_takes_the_addend(%a: tensor<4x4xf16>, %p: tensor<4x4x!tile.ptr<f32>>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %d = tile.dot %a, %a, %zero : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  %c = tile.load %p : tensor<4x4x!tile.ptr<f32>>
  %sum = arith.addf %c, %d : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}

// CHECK-LABEL: @fp8_sums_stay_outside
// CHECK: arith.addf
func.func @fp8_sums_stay_outside(%a: tensor<4x4xf8E5M2>, %c: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %d = tile.dot %a, %a, %zero : tensor<4x4xf8E5M2>, tensor<4x4xf8E5M2> -> tensor<4x4xf32>
  %sum = arith.addf %c, %d : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}

// CHECK-LABEL: @fusion_forbidden
// CHECK: arith.addf
func.func @fusion_forbidden(%a: tensor<4x4xf16>, %c: tensor<4x4xf32>) -> tensor<4x4xf32> attributes {tile.no_fp_fusion} {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %d = tile.dot %a, %a, %zero : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  %sum = arith.addf %c, %d : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}
