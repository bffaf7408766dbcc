// RUN: tegula-opt %s --pipeline-loops 2>/dev/null | FileCheck %s --implicit-check-not=_turn

!half = tensor<128x64xf16>
!acc = tensor<128x64xf32>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// The turn spans the dots that start together, and nothing that could block.
// CHECK-LABEL: @epilogue_in_the_loop
// CHECK: hw.producer
// CHECK: hw.pass_turn only 1
// CHECK: hw.ring_wait
// CHECK-NEXT: hw.take_turn
// CHECK-NEXT: hw.async_dot
// CHECK-NEXT: hw.async_dot
// CHECK-NEXT: hw.pass_turn
// CHECK-NEXT: math.exp
// CHECK: hw.take_turn only 0
// CHECK-NEXT: return
func.func @epilogue_in_the_loop(%x: !half, %c: !acc, %n: i32) attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!buffer] {signalled}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.ring_commit %ring
  }
  scf.for %i = %n to %n step %n : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %0 = hw.async_dot %x, %b, %c : !half, !buffer -> !acc
    %1 = hw.async_dot %x, %b, %c : !half, !buffer -> !acc
    %2 = math.exp %0 : !acc
    tile.print ""(%2, %1) {is_signed = array<i32: 0, 0>} : !acc, !acc
  }
  return
}

// A plain accumulation, a chain of dots, and a loop with a barrier.
// CHECK-LABEL: @nothing_to_gain
func.func @nothing_to_gain(%x: !half, %c: !acc, %n: i32) attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!buffer] {signalled}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.ring_commit %ring
  }
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %c) -> !acc : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %0 = hw.async_dot %x, %b, %acc : !half, !buffer -> !acc
    scf.yield %0 : !acc
  }
  scf.for %i = %n to %n step %n : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %0 = hw.async_dot %x, %b, %c : !half, !buffer -> !acc
    %p = tile.cast %0 : !acc -> !half
    %1 = hw.async_dot %p, %b, %c : !half, !buffer -> !acc
  }
  scf.for %i = %n to %n step %n : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %0 = hw.async_dot %x, %b, %c : !half, !buffer -> !acc
    tile.barrier
  }
  return
}
