// RUN: tegula-opt %s --pipeline-loops 2>/dev/null | FileCheck %s

!ptrs = tensor<64x64x!tile.ptr<f16>>
!acc = tensor<64x64xf32>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// A group is committed even past the end, because the wait counts groups.
// CHECK-LABEL: @copies
// CHECK: %[[AHEAD:.*]] = arith.constant 3 : i32
// CHECK: scf.for %{{.*}} to %[[AHEAD]]
// CHECK: arith.cmpi slt
// CHECK-NEXT: %[[EXISTS:.*]] = arith.andi
// CHECK: hw.ring_acquire
// CHECK-NEXT: hw.copy {{.*}} if %[[EXISTS]]
// CHECK-NEXT: hw.ring_commit
// CHECK: scf.for %{{.*}} = %arg2 to %arg3
// CHECK-NEXT: hw.ring_wait %{{.*}} {pending = 2 : i32}
// CHECK-NEXT: hw.async_dot
// CHECK-NEXT: hw.ring_release
// CHECK: hw.copy
// CHECK: hw.ring_commit
func.func @copies(%p: !ptrs, %c: !acc, %begin: i32, %end: i32, %step: i32, %later: i1) -> !acc {
  %ring = hw.ring 4 x [!buffer]
  %0 = scf.for %i = %begin to %end step %step iter_args(%sum = %c) -> !acc : i32 {
    %slot = hw.ring_acquire %ring -> !buffer
    hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs, !buffer
    hw.ring_commit %ring
    %full = hw.ring_wait %ring -> !buffer
    %next = hw.async_dot %full, %full, %sum : !buffer, !buffer -> !acc
    hw.ring_release %ring if %later {lagging}
    scf.yield %next : !acc
  }
  return %0 : !acc
}

// The offset that the loop carries gets a copy that runs ahead.
// CHECK-LABEL: @cursor
// CHECK: %[[START:.*]] = scf.for {{.*}} iter_args(%[[FIRST:.*]] = %arg0)
// CHECK: scf.if
// CHECK-NEXT: hw.ring_acquire
// CHECK-NEXT: hw.bulk_load [%[[FIRST]], %arg1]
// CHECK-NEXT: hw.ring_commit
// CHECK: scf.for {{.*}} %[[AHEAD:arg[0-9]+]] = %[[START]])
// CHECK: hw.bulk_load [%[[AHEAD]], %arg1]
// CHECK: arith.muli %[[AHEAD]], %arg1
// CHECK: else
// CHECK-NEXT: scf.yield %[[AHEAD]]
// CHECK: hw.ring_wait
func.func @cursor(%first: i32, %n: i32) -> i32 {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  %0 = scf.for %i = %n to %n step %n iter_args(%at = %first) -> i32 : i32 {
    %slot = hw.ring_acquire %ring -> !buffer
    hw.bulk_load [%at, %n] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !buffer
    hw.ring_commit %ring
    %full = hw.ring_wait %ring -> !buffer
    hw.ring_release %ring
    %next = arith.muli %at, %n : i32
    scf.yield %next : i32
  }
  return %0 : i32
}

// CHECK-LABEL: @one_slot_and_a_producer
// CHECK-NOT: scf.if
func.func @one_slot_and_a_producer(%n: i32) {
  %single = hw.ring 1 x [!buffer] {signalled, bulk}
  %ring = hw.ring 3 x [!buffer] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    scf.for %i = %n to %n step %n : i32 {
      %slot = hw.ring_acquire %ring -> !buffer
      hw.ring_commit %ring
    }
  }
  scf.for %i = %n to %n step %n : i32 {
    %slot = hw.ring_acquire %single -> !buffer
    hw.ring_commit %single
  }
  return
}
