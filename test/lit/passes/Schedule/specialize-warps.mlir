// RUN: tegula-opt %s --specialize-warps | FileCheck %s --implicit-check-not=hw.producer \
// RUN:   --implicit-check-not=hw.for_producer --implicit-check-not=hw.ring_ --implicit-check-not=arith.

!ptrs = tensor<64x64x!tile.ptr<f16>>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// The producer repeats both loops and the address, which the consumer no longer needs.
// CHECK-LABEL: @persistent
// CHECK-NEXT: %[[RING:.*]] = hw.ring 3
// CHECK-NEXT: hw.producer attributes {tile.num_warps = 1 : i32}
// CHECK-NEXT: scf.for
// CHECK-NEXT: %[[ROW:.*]] = arith.muli
// CHECK-NEXT: scf.for %[[K:.*]] =
// CHECK-NEXT: hw.ring_acquire %[[RING]]
// CHECK-NEXT: hw.bulk_load [%[[ROW]], %[[K]]]
// CHECK-NEXT: hw.ring_commit
// CHECK: scf.for
// CHECK-NEXT: scf.for
// CHECK-NEXT: hw.ring_wait %[[RING]]
// CHECK-NEXT: hw.ring_release
func.func @persistent(%n: i32) {
  %ring = hw.ring 3 x [!buffer] {signalled, bulk, hw.for_producer}
  scf.for %tile = %n to %n step %n : i32 {
    %row = arith.muli %tile, %n : i32
    scf.for %k = %n to %n step %n : i32 {
      %slot = hw.ring_acquire %ring -> !buffer
      hw.bulk_load [%row, %k] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !buffer
      hw.ring_commit %ring
      %full = hw.ring_wait %ring -> !buffer
      hw.ring_release %ring
    }
  }
  return
}

// CHECK-LABEL: @copies_take_a_warpgroup
// CHECK: hw.producer attributes {tile.num_warps = 4 : i32}
// CHECK-NEXT: scf.if
// CHECK-NEXT: hw.ring_acquire
// CHECK-NEXT: hw.copy
// CHECK-NEXT: hw.ring_commit
// CHECK: scf.if
// CHECK-NEXT: hw.ring_wait
// CHECK-NEXT: hw.ring_release
func.func @copies_take_a_warpgroup(%p: !ptrs, %c: i1) {
  %ring = hw.ring 2 x [!buffer] {signalled, hw.for_producer}
  scf.if %c {
    %slot = hw.ring_acquire %ring -> !buffer
    hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs, !buffer
    hw.ring_commit %ring
    %full = hw.ring_wait %ring -> !buffer
    hw.ring_release %ring
  }
  return
}

// CHECK-LABEL: @unmarked
// CHECK: hw.ring_acquire
// CHECK: hw.ring_commit
func.func @unmarked(%n: i32) {
  %ring = hw.ring 1 x [!buffer] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !buffer
  hw.bulk_load [%n, %n] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !buffer
  hw.ring_commit %ring
  return
}
