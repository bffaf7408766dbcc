// RUN: tegula-opt %s --buffer-loads 2>/dev/null | FileCheck %s --implicit-check-not=hw.stage --implicit-check-not=hw.fetch

!bias = tensor<1x64xf32>
!acc = tensor<64x64xf32>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// CHECK-LABEL: @beside_a_dot
// CHECK-NEXT: %[[PARKED:.*]] = hw.stage %arg0
// CHECK-NEXT: scf.for
// CHECK-NEXT: hw.fetch %[[PARKED]]
// CHECK-NEXT: tile.broadcast
// CHECK-NEXT: hw.async_dot
func.func @beside_a_dot(%bias: !bias, %b: !buffer, %n: i32) {
  %wide = tile.broadcast %bias : !bias -> !acc
  scf.for %i = %n to %n step %n : i32 {
    %0 = hw.async_dot %b, %b, %wide : !buffer, !buffer -> !acc
  }
  return
}

// Shared memory leaves room for one program, which has registers to spare.
// CHECK-LABEL: @spare_registers
func.func @spare_registers(%bias: !bias, %n: i32) {
  %ring = hw.ring 16 x [!buffer] {signalled}
  %wide = tile.broadcast %bias : !bias -> !acc
  scf.for %i = %n to %n step %n : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %0 = hw.async_dot %b, %b, %wide : !buffer, !buffer -> !acc
  }
  return
}

// CHECK-LABEL: @without_a_dot
func.func @without_a_dot(%bias: !bias, %n: i32) {
  %wide = tile.broadcast %bias : !bias -> !acc
  scf.for %i = %n to %n step %n : i32 {
    tile.print ""(%wide) {is_signed = array<i32: 0>} : !acc
  }
  return
}
