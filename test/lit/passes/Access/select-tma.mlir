// RUN: tegula-opt %s -split-input-file -verify-diagnostics --select-tma | FileCheck %s

!ptr = !tile.ptr<f16>
!row = tensor<64xf16>
!rows = !tile.descriptor<!row>

module attributes {tile.target = "sm_90a"} {
  // The base is p + (n * 8 - m) elements, and the pitch n * m. Both come out in bytes.
  // CHECK-LABEL: @polynomials
  // CHECK: %[[MARKED:.*]] = tile.make_descriptor {{.*}} {hw.tma_tensor = #hw.tensor<
  // CHECK-SAME: address = 1 * arg0 + 16 * arg1 + -2 * arg2,
  // CHECK-SAME: shape = [1 * arg1, 8], strides = [2 * arg1 * arg2], nan_fill>
  // CHECK: tile.descriptor_load %[[MARKED]]
  func.func @polynomials(%p: !ptr, %n: i32, %m: i32, %one: i64) {
    %eight = arith.constant 8 : i32
    %scaled = arith.muli %n, %eight : i32
    %offset = arith.subi %scaled, %m : i32
    %base = tile.addptr %p, %offset : !ptr, i32
    %product = arith.muli %n, %m : i32
    %pitch = arith.extsi %product : i32 to i64
    %d = tile.make_descriptor %base shape [%n, %eight] strides [%pitch, %one] {nan_fill} : !ptr -> !tile.descriptor<tensor<16x8xf16>>
    // expected-remark @+1 {{load uses TMA}}
    %x = tile.descriptor_load %d[%n, %m] : !tile.descriptor<tensor<16x8xf16>> -> tensor<16x8xf16>
    return
  }

  // CHECK-LABEL: @unknown_at_launch
  // CHECK-NOT: hw.tma_tensor
  func.func @unknown_at_launch(%p: !ptr, %one: i64) {
    %id = tile.program_id 0
    %d = tile.make_descriptor %p shape [%id] strides [%one] : !ptr -> !rows
    // expected-remark @+1 {{load does not use TMA: its descriptor is made at run time, and serves no loop}}
    %x = tile.descriptor_load %d[%id] : !rows -> !row
    return
  }

  // CHECK-LABEL: @encoded_by_the_kernel
  // CHECK: %[[MARKED:.*]] = tile.make_descriptor {{.*}} {hw.encodes_map}
  // CHECK: tile.descriptor_store
  // CHECK: hw.proxy_fence global
  // CHECK-NEXT: hw.barrier
  // CHECK-NEXT: scf.for
  // CHECK: tile.descriptor_load %[[MARKED]]
  func.func @encoded_by_the_kernel(%p: !ptr, %n: i32, %one: i64, %x: !row) {
    %id = tile.program_id 0
    %d = tile.make_descriptor %p shape [%id] strides [%one] : !ptr -> !rows
    // expected-remark @+1 {{store does not use TMA: the launch cannot compute its descriptor}}
    tile.descriptor_store %d[%n], %x : !rows, !row
    scf.for %i = %id to %n step %n : i32 {
      // expected-remark @+1 {{load uses TMA}}
      %y = tile.descriptor_load %d[%i] : !rows -> !row
    }
    return
  }

  // CHECK-LABEL: @too_many_rows
  // CHECK-NOT: hw.tma_tensor
  func.func @too_many_rows(%p: !ptr, %n: i32, %s: i64) {
    %d = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] : !ptr -> !tile.descriptor<tensor<512x8xf16>>
    // expected-remark @+1 {{its block is not a box that TMA can move}}
    %x = tile.descriptor_load %d[%n, %n] : !tile.descriptor<tensor<512x8xf16>> -> tensor<512x8xf16>
    return
  }

  // The first load alone gets the marked copy of the descriptor.
  // CHECK-LABEL: @read_write_read
  // CHECK: %[[MARKED:.*]] = tile.make_descriptor {{.*}}hw.tma_tensor
  // CHECK: %[[PLAIN:.*]] = tile.make_descriptor
  // CHECK: tile.descriptor_load %[[MARKED]]
  // CHECK: tile.descriptor_store %[[PLAIN]]
  // CHECK: tile.descriptor_load %[[PLAIN]]
  func.func @read_write_read(%p: !ptr, %n: i32 {tile.divisibility = 16 : i32}, %one: i64) {
    %d = tile.make_descriptor %p shape [%n] strides [%one] : !ptr -> !rows
    // expected-remark @+1 {{load uses TMA}}
    %x = tile.descriptor_load %d[%n] : !rows -> !row
    // expected-remark @+1 {{store does not use TMA: it must keep its order with another access}}
    tile.descriptor_store %d[%n], %x : !rows, !row
    // expected-remark @+1 {{a store to its tensor, an atomic or a barrier may precede it}}
    %y = tile.descriptor_load %d[%n] : !rows -> !row
    return
  }

  func.func @ragged_end(%p: !ptr, %n: i32, %one: i64, %x: !row) {
    %d = tile.make_descriptor %p shape [%n] strides [%one] : !ptr -> !rows
    // expected-remark @+1 {{its tensor's last extent may not be a multiple of 16 bytes}}
    tile.descriptor_store %d[%n], %x : !rows, !row
    return
  }

  func.func @barrier(%p: !ptr, %q: !ptr, %n: i32 {tile.divisibility = 16 : i32}, %one: i64, %x: !row) {
    %in = tile.make_descriptor %p shape [%n] strides [%one] : !ptr -> !rows
    %out = tile.make_descriptor %q shape [%n] strides [%one] : !ptr -> !rows
    // expected-remark @+1 {{an atomic or a barrier may follow it}}
    tile.descriptor_store %out[%n], %x : !rows, !row
    tile.barrier
    // expected-remark @+1 {{an atomic or a barrier may precede it}}
    %y = tile.descriptor_load %in[%n] : !rows -> !row
    return
  }

  // CHECK-LABEL: @stores_side_by_side
  // CHECK-NOT: hw.bulk_wait
  func.func @stores_side_by_side(%p: !ptr, %n: i32 {tile.divisibility = 16 : i32}, %one: i64, %x: !row) {
    %d = tile.make_descriptor %p shape [%n] strides [%one] : !ptr -> !rows
    %width = arith.constant 64 : i32
    %next = arith.addi %n, %width : i32
    // expected-remark @+1 {{store uses TMA}}
    tile.descriptor_store %d[%n], %x : !rows, !row
    // expected-remark @+1 {{store uses TMA}}
    tile.descriptor_store %d[%next], %x : !rows, !row
    return
  }

  // CHECK-LABEL: @stores_that_overlap
  // CHECK: tile.descriptor_store
  // CHECK: hw.bulk_wait
  // CHECK-NEXT: hw.barrier
  // CHECK: tile.descriptor_store
  func.func @stores_that_overlap(%p: !ptr, %n: i32 {tile.divisibility = 16 : i32}, %one: i64, %x: !row) {
    %d = tile.make_descriptor %p shape [%n] strides [%one] : !ptr -> !rows
    %less = arith.constant 56 : i32
    %next = arith.addi %n, %less : i32
    // expected-remark @+1 {{store uses TMA}}
    tile.descriptor_store %d[%n], %x : !rows, !row
    // expected-remark @+1 {{store uses TMA}}
    tile.descriptor_store %d[%next], %x : !rows, !row
    return
  }
}

// -----

// CHECK-LABEL: @ampere
// CHECK-NOT: hw.tma_tensor
module attributes {tile.target = "sm_80"} {
  func.func @ampere(%p: !tile.ptr<f16>, %n: i32, %one: i64) {
    %d = tile.make_descriptor %p shape [%n] strides [%one] : !tile.ptr<f16> -> !tile.descriptor<tensor<64xf16>>
    %x = tile.descriptor_load %d[%n] : !tile.descriptor<tensor<64xf16>> -> tensor<64xf16>
    return
  }
}
