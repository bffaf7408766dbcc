// RUN: tegula-opt %s --pipeline-loops 2>/dev/null | FileCheck %s --implicit-check-not=scf.if

!half = tensor<128x64xf16>
!acc = tensor<128x64xf32>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// CHECK-LABEL: @attention
// CHECK-SAME: %[[Q:[^:]*]]: {{[^%]*}}%[[K:[^:]*]]: {{[^%]*}}%[[C:[^:]*]]:
// CHECK: scf.if
// CHECK-NEXT: hw.take_turn
// CHECK-NEXT: hw.async_dot %[[Q]], %[[K]]
// CHECK-NEXT: hw.pass_turn
// CHECK-NEXT: %[[P0:.*]] = tile.cast
// CHECK-NEXT: %[[ACC0:.*]] = arith.mulf %[[C]]
// CHECK: %[[LAST:.*]]:2 = scf.for {{.*}} iter_args(%[[P:.*]] = %[[P0]], %[[ACC:.*]] = %[[ACC0]])
// CHECK-NEXT: %[[V:.*]] = hw.ring_wait
// CHECK-NEXT: hw.take_turn
// CHECK-NEXT: hw.async_dot %[[Q]], %[[K]]
// CHECK-NEXT: %[[SUM:.*]] = hw.async_dot %[[P]], %[[V]], %[[ACC]]
// CHECK-NEXT: hw.pass_turn
// CHECK-NEXT: hw.ring_release
// CHECK-NEXT: %[[NEXT_P:.*]] = tile.cast
// CHECK-NEXT: %[[NEXT_ACC:.*]] = arith.mulf %[[SUM]]
// CHECK-NEXT: scf.yield %[[NEXT_P]], %[[NEXT_ACC]]
// CHECK: %[[LAST_V:.*]] = hw.ring_wait
// CHECK-NEXT: %[[RESULT:.*]] = hw.async_dot %[[LAST]]#0, %[[LAST_V]], %[[LAST]]#1
// CHECK-NEXT: hw.ring_release
// CHECK-NEXT: scf.yield %[[RESULT]]
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %[[C]]
func.func @attention(%q: !half, %k: !buffer, %c: !acc, %n: i32) attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!buffer] {signalled}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.ring_commit %ring
  }
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !acc : i32 {
    %s = hw.async_dot %q, %k, %c : !half, !buffer -> !acc
    %p = tile.cast %s : !acc -> !half
    %scaled = arith.mulf %acc, %s : !acc
    %v = hw.ring_wait %ring -> !buffer
    %sum = hw.async_dot %p, %v, %scaled : !half, !buffer -> !acc
    hw.ring_release %ring
    scf.yield %sum : !acc
  }
  return
}

// CHECK-LABEL: @must_stay
func.func @must_stay(%q: !half, %k: !buffer, %c: !acc, %n: i32, %big: tensor<128x256xf32>)
    attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!buffer] {signalled}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.ring_commit %ring
  }
  // The first dot needs the second's last result.
  %0 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !acc : i32 {
    %s = hw.async_dot %q, %k, %acc : !half, !buffer -> !acc
    %p = tile.cast %s : !acc -> !half
    %v = hw.ring_wait %ring -> !buffer
    %sum = hw.async_dot %p, %v, %c : !half, !buffer -> !acc
    hw.ring_release %ring
    scf.yield %sum : !acc
  }
  // Both dots read one slot.
  %1 = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !acc : i32 {
    %v = hw.ring_wait %ring -> !buffer
    %s = hw.async_dot %q, %v, %c : !half, !buffer -> !acc
    %p = tile.cast %s : !acc -> !half
    %sum = hw.async_dot %p, %v, %acc : !half, !buffer -> !acc
    hw.ring_release %ring
    scf.yield %sum : !acc
  }
  // Registers would not suffice.
  %2:2 = scf.for %i = %n to %n step %n iter_args(%acc = %c, %x = %big) -> (!acc, tensor<128x256xf32>) : i32 {
    %s = hw.async_dot %q, %k, %c : !half, !buffer -> !acc
    %p = tile.cast %s : !acc -> !half
    %v = hw.ring_wait %ring -> !buffer
    %sum = hw.async_dot %p, %v, %acc : !half, !buffer -> !acc
    hw.ring_release %ring
    scf.yield %sum, %x : !acc, tensor<128x256xf32>
  }
  return
}
