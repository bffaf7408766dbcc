// RUN: tegula-opt %s --recognize-blocks 2>/dev/null | FileCheck %s

!ptr = !tile.ptr<f16>
!indices = tensor<64x64xi32>
!pointers = tensor<64x64x!ptr>
!operand = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// The launch would refuse a stride that is negative, so it must be known not to be.
// CHECK-LABEL: @strides
// CHECK: %[[MAP:.*]] = tile.make_descriptor {{.*}}hw.tma_tensor
// CHECK: tile.descriptor_load %[[MAP]]
// CHECK-NOT: tile.descriptor_load
// CHECK: tile.load
func.func @strides(%p: !ptr {tile.divisibility = 16 : i32},
                   %proven: i32 {tile.divisibility = 16 : i32, tile.nonnegative},
                   %unknown: i32 {tile.divisibility = 16 : i32}, %n: i32) {
  %init = arith.constant dense<0.0> : !acc
  %range = tile.range 0 : tensor<64xi32>
  %column = tile.reshape %range : tensor<64xi32> -> tensor<64x1xi32>
  %row = tile.reshape %range : tensor<64xi32> -> tensor<1x64xi32>
  %i = tile.broadcast %column : tensor<64x1xi32> -> !indices
  %j = tile.broadcast %row : tensor<1x64xi32> -> !indices
  %base = tile.splat %p : !pointers
  %first = tile.addptr %base, %j : !pointers, !indices
  %s = tile.splat %proven : !indices
  %t = tile.splat %unknown : !indices
  %is = arith.muli %i, %s : !indices
  %it = arith.muli %i, %t : !indices
  %a = tile.addptr %first, %is : !pointers, !indices
  %b = tile.addptr %first, %it : !pointers, !indices
  scf.for %k = %n to %n step %n : i32 {
    %x = tile.load %a {vector_axis = 1 : i32, vector_width = 8 : i32} : !pointers
    %y = tile.load %b {vector_axis = 1 : i32, vector_width = 8 : i32} : !pointers
    %z = tile.dot %x, %y, %init {engine = #tile<engine wgmma>} : !operand, !operand -> !acc
    tile.print ""(%z) {is_signed = array<i32: 0>} : !acc
  }
  return
}
