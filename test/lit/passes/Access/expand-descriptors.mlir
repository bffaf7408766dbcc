// RUN: tegula-opt %s -split-input-file -verify-diagnostics --expand-descriptors --plan-accesses | FileCheck %s

!block = tensor<4x24xf16>
!descriptor = !tile.descriptor<!block>

// Nothing but the descriptor says that the base and the pitch are aligned.
// CHECK-LABEL: @expanded
// CHECK-NOT: descriptor
// CHECK: arith.cmpi ult, {{.*}} : tensor<4xi32>
// CHECK: arith.cmpi ult, {{.*}} : tensor<24xi32>
// CHECK: %[[INSIDE:.*]] = arith.andi
// CHECK: %[[NAN:.*]] = arith.constant dense<0x7E00>
// CHECK: %[[X:.*]] = tile.load %{{.*}}, %[[INSIDE]], %[[NAN]]
// CHECK: scf.if
// CHECK: tile.store %{{.*}}, %[[X]], %{{.*}}
// CHECK: else
// CHECK: tile.store %{{.*}}, %[[X]], %{{.*}}
func.func @expanded(%p: !tile.ptr<f16>, %m: i32, %n: i32 {tile.divisibility = 16 : i32}, %pitch: i64, %i: i32) {
  %one = arith.constant 1 : i64
  %j = arith.constant 48 : i32
  %in = tile.make_descriptor %p shape [%m, %n] strides [%pitch, %one] {nan_fill} : !tile.ptr<f16> -> !descriptor
  // expected-remark-re @+1 {{load: 16-byte accesses along axis 1{{$}}}}
  %x = tile.descriptor_load %in[%i, %j] : !descriptor -> !block
  %out = tile.make_descriptor %p shape [%n, %m] strides [%pitch, %one] : !tile.ptr<f16> -> !descriptor
  // expected-remark @+2 {{store: 16-byte accesses along axis 1}}
  // expected-remark @+1 {{store: 2-byte accesses along axis 1, limited by the mask}}
  tile.descriptor_store %out[%i, %j], %x : !descriptor, !block
  return
}

// CHECK-LABEL: @left_for_tma
// CHECK-SAME: !tile.ptr<f16> {tile.written}
// CHECK: tile.descriptor_load
// CHECK: tile.descriptor_store
func.func @left_for_tma(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  %d = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] {hw.tma_tensor = #hw.tensor<address = 1 * arg0, shape = [1 * arg1, 1 * arg1], strides = [2 * arg2]>} : !tile.ptr<f16> -> !descriptor
  %x = tile.descriptor_load %d[%n, %n] : !descriptor -> !block
  tile.descriptor_store %d[%n, %n], %x : !descriptor, !block
  return
}

// -----

func.func @unknown(%d: !tile.descriptor<tensor<16xi8>>, %i: i32) {
  // expected-error @+1 {{a descriptor must come directly from tile.make_descriptor}}
  %x = tile.descriptor_load %d[%i] : !tile.descriptor<tensor<16xi8>> -> tensor<16xi8>
  return
}
