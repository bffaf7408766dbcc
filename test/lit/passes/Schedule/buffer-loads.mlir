// RUN: tegula-opt %s -verify-diagnostics --plan-loads --buffer-loads | FileCheck %s

!ptr = !tile.ptr<f16>
!ptrs = tensor<64x64x!ptr>
!half = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!buffer = !hw.buffer<!half, order = [1, 0], swizzle = 128>
!block = !tile.descriptor<!half>

module attributes {tile.target = "sm_90a"} {
  // Both operands share a slot. The dot stays in flight, so its slot is released a trip later.
  // CHECK-LABEL: @matmul
  // CHECK: %[[RING:.*]] = hw.ring 4 x [!hw.buffer<{{.*}}>, !hw.buffer<{{.*}}>]{{$}}
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: %[[SLOT:.*]]:2 = hw.ring_acquire %[[RING]]
  // CHECK-NEXT: hw.copy %arg0 to %[[SLOT]]#0
  // CHECK-NEXT: hw.copy %arg1 to %[[SLOT]]#1
  // CHECK-NEXT: hw.ring_commit
  // CHECK-NEXT: %[[FULL:.*]]:2 = hw.ring_wait
  // CHECK-NEXT: hw.async_dot %[[FULL]]#0, %[[FULL]]#1
  // CHECK: hw.ring_release %[[RING]] if %{{.*}} {lagging}
  // CHECK: scf.yield
  // CHECK: hw.ring_release %[[RING]] if %{{[0-9]+$}}
  func.func @matmul(%p: !ptrs, %q: !ptrs, %c: !acc, %n: i32) -> !acc attributes {tile.num_stages = 4 : i32} {
    %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !acc : i32 {
      // expected-remark @+1 {{load is pipelined through 4 buffers}}
      %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      %a = hw.stage %x : !half -> !buffer
      // expected-remark @+1 {{load is pipelined through 4 buffers}}
      %y = tile.load %q {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      %b = hw.stage %y : !half -> !buffer
      %next = hw.async_dot %a, %b, %sum : !buffer, !buffer -> !acc
      scf.yield %next : !acc
    }
    return %0 : !acc
  }

  // cp.async fills with zeros, so any other value is selected afterwards.
  // CHECK-LABEL: @asked_for_by_the_loop
  // CHECK: hw.ring 2 x
  // CHECK: hw.copy %arg0, %[[MASK:.*]] to
  // CHECK: %[[X:.*]] = hw.fetch
  // CHECK-NEXT: hw.ring_release %{{[0-9]+$}}
  // CHECK-NEXT: arith.select %[[MASK]], %[[X]], %arg2
  func.func @asked_for_by_the_loop(%p: !ptrs, %mask: tensor<64x64xi1>, %other: !half, %n: i32) -> !half {
    %0 = scf.for %i = %n to %n step %n iter_args(%last = %other) -> !half : i32 {
      // expected-remark @+1 {{load is pipelined through 2 buffers}}
      %x = tile.load %p, %mask, %other {vector_axis = 1 : i32, vector_width = 2 : i32} : !ptrs
      scf.yield %x : !half
    } {tile.num_stages = 2 : i32}
    return %0 : !half
  }

  // CHECK-LABEL: @not_asked_for
  // CHECK-NOT: hw.ring
  func.func @not_asked_for(%p: !ptrs, %first: !half, %n: i32) -> !half {
    %0 = scf.for %i = %n to %n step %n iter_args(%last = %first) -> !half : i32 {
    // expected-remark @below {{load is not pipelined: it feeds no dot}}
      %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      scf.yield %x : !half
    }
    return %0 : !half
  }

  // CHECK-LABEL: @tma
  // CHECK-NEXT: hw.ring 3 x {{.*}} {bulk, hw.for_producer, signalled}
  // CHECK-NEXT: hw.ring 1 x {{.*}} {bulk, hw.for_producer, signalled}
  // CHECK: hw.bulk_load
  // CHECK: scf.for
  // CHECK: hw.bulk_load
  func.func @tma(%p: !ptr, %n: i32, %s: i64) -> !half {
    %d = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] {hw.tma_tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !ptr -> !block
    %first = tile.descriptor_load %d[%n, %n] : !block -> !half
    %0 = scf.for %i = %n to %n step %n iter_args(%last = %first) -> !half : i32 {
      // expected-remark @+1 {{load is pipelined through 3 buffers by producer warps}}
      %x = tile.descriptor_load %d[%i, %n] : !block -> !half
      scf.yield %x : !half
    } {tile.warp_specialize}
    return %0 : !half
  }

  // The dot holds the slot in any case, so the tile need not wait in registers.
  // CHECK-LABEL: @fetched_again_after_a_dot
  // CHECK: %[[SLOT:.*]] = hw.ring_wait
  // CHECK: hw.fetch %[[SLOT]]
  // CHECK: hw.async_dot
  // CHECK-NEXT: %[[AGAIN:.*]] = hw.fetch %[[SLOT]]
  // CHECK-NEXT: hw.ring_release
  // CHECK-NEXT: tile.cast %[[AGAIN]]
  func.func @fetched_again_after_a_dot(%p: !ptr, %n: i32, %s: i64, %c: !acc) {
    %d = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] {hw.tma_tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !ptr -> !block
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+2 {{waits in shared memory during the dots}}
      // expected-remark @+1 {{load is pipelined through 3 buffers by producer warps}}
      %x = tile.descriptor_load %d[%i, %n] : !block -> !half
      %a = hw.stage %x : !half -> !buffer
      %wide = tile.cast %x : !half -> !acc
      %sum = hw.async_dot %a, %a, %wide : !buffer, !buffer -> !acc
      %all = arith.addf %sum, %wide : !acc
      tile.print ""(%all) {is_signed = array<i32: 0>} : !acc
    } {tile.warp_specialize}
    return
  }

  // Two rings would not fit, and the first tile has been fetched when the second is asked for.
  // CHECK-LABEL: @one_ring_for_two_loads
  // CHECK: %[[RING:.*]] = hw.ring 3 x
  // CHECK-NOT: = hw.ring 3 x
  // CHECK-COUNT-2: hw.ring_release %[[RING]]
  func.func @one_ring_for_two_loads(%p: !ptr, %n: i32, %s: i64) {
    %d = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] {hw.tma_tensor = #hw.tensor<address = 0, shape = [256, 256], strides = [512]>} : !ptr -> !tile.descriptor<tensor<128x256xf16>>
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+1 {{load is pipelined through 3 buffers by producer warps}}
      %x = tile.descriptor_load %d[%i, %n] : !tile.descriptor<tensor<128x256xf16>> -> tensor<128x256xf16>
      %first = arith.negf %x : tensor<128x256xf16>
      // expected-remark @+1 {{load is pipelined through 3 buffers by producer warps}}
      %y = tile.descriptor_load %d[%n, %i] : !tile.descriptor<tensor<128x256xf16>> -> tensor<128x256xf16>
      %both = arith.addf %first, %y : tensor<128x256xf16>
      tile.print ""(%both) {is_signed = array<i32: 0>} : tensor<128x256xf16>
    } {tile.warp_specialize}
    return
  }

  // CHECK-LABEL: @declined
  // CHECK-NOT: hw.ring
  // CHECK: return
  func.func @declined(%base: !ptr, %c: i1, %n: i32) {
    %p = tile.splat %base : !ptrs
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+1 {{not pipelined: cp.async needs vectors of at least 4 bytes}}
      %x = tile.load %p {vector_axis = 1 : i32, vector_width = 1 : i32} : !ptrs
      tile.print ""(%x) {is_signed = array<i32: 0>} : !half
    } {tile.num_stages = 2 : i32}
    scf.while : () -> () {
      scf.condition(%c)
    } do {
      // expected-remark @+1 {{not pipelined: the trips of its loop cannot be counted}}
      %z = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      %staged = hw.stage %z : !half -> !buffer
      scf.yield
    }
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+1 {{not pipelined: num_stages is 1}}
      %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      tile.store %p, %x : !ptrs
    } {tile.num_stages = 1 : i32}
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+1 {{not pipelined: a store to its tensor, an atomic or a barrier is in the way}}
      %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      tile.store %p, %x : !ptrs
    } {tile.num_stages = 2 : i32}
    return
  }

  // CHECK-LABEL: @indirect
  // CHECK: tile.load
  // CHECK: hw.copy
  func.func @indirect(%p: !ptrs, %table: tensor<64x64x!tile.ptr<i32>>, %n: i32) {
    scf.for %i = %n to %n step %n : i32 {
      // expected-remark @+1 {{not pipelined: another load's address depends on it}}
      %at = tile.load %table {vector_axis = 1 : i32, vector_width = 4 : i32} : tensor<64x64x!tile.ptr<i32>>
      %q = tile.addptr %p, %at : !ptrs, tensor<64x64xi32>
      // expected-remark @+1 {{load is pipelined}}
      %x = tile.load %q {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      tile.print ""(%x) {is_signed = array<i32: 0>} : !half
    } {tile.num_stages = 2 : i32}
    return
  }

  // CHECK-LABEL: @address_from_a_dot
  // CHECK-NOT: hw.ring
  func.func @address_from_a_dot(%p: !ptrs, %a: tensor<64x64xi8>, %c: tensor<64x64xi32>, %n: i32) {
    scf.for %i = %n to %n step %n : i32 {
      %at = tile.dot %a, %a, %c : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi32>
      %q = tile.addptr %p, %at : !ptrs, tensor<64x64xi32>
      // expected-remark @+1 {{not pipelined: its address depends on the loop's other work}}
      %x = tile.load %q {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      tile.print ""(%x) {is_signed = array<i32: 0>} : !half
    } {tile.num_stages = 2 : i32}
    return
  }
}
