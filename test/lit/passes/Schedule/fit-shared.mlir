// RUN: tegula-opt %s --fit-shared 2>/dev/null | FileCheck %s

!ptrs = tensor<128x128x!tile.ptr<f16>>
!half = tensor<128x128xf16>
!acc = tensor<128x128xf32>
!buffer = !hw.buffer<!half, order = [1, 0], swizzle = 128>

// Seven buffers fit. The outer loop's ring gives up all that the inner one needs.
// CHECK-LABEL: @outer_loop_first
// CHECK: hw.ring 2 x
// CHECK: hw.ring 5 x
func.func @outer_loop_first(%base: !tile.ptr<f16>, %n: i32) {
  %p = tile.splat %base : !ptrs
  %zero = arith.constant dense<0.0> : !acc
  scf.for %outer = %n to %n step %n : i32 {
    %w = tile.load %p {hw.slots = 5 : i32, vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
    %a = hw.stage %w : !half -> !buffer
    %0 = scf.for %i = %n to %n step %n iter_args(%sum = %zero) -> !acc : i32 {
      %x = tile.load %p {hw.slots = 5 : i32, vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs
      %b = hw.stage %x : !half -> !buffer
      %next = hw.async_dot %a, %b, %sum : !buffer, !buffer -> !acc
      scf.yield %next : !acc
    }
  }
  return
}
