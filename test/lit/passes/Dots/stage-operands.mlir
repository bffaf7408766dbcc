// RUN: tegula-opt %s --stage-operands | FileCheck %s --implicit-check-not=hw.stage

!ptrs = tensor<64x64x!tile.ptr<f16>>
!half = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// CHECK-LABEL: @transposition_is_a_view
// CHECK: %[[A:.*]] = hw.stage {{.*}} order = [1, 0], swizzle = 128>
// CHECK-NEXT: %[[B:.*]] = hw.view %[[A]] {{.*}} -> <tensor<64x64xf16>, order = [0, 1], swizzle = 128>
// CHECK-NEXT: hw.async_dot %[[A]], %[[B]]
func.func @transposition_is_a_view(%p: !ptrs, %c: !acc) -> !acc {
  %a = tile.load %p : !ptrs
  %b = tile.permute %a [1, 0] : !half -> !half
  %0 = tile.dot %a, %b, %c {engine = #tile<engine wgmma>} : !half, !half -> !acc
  return %0 : !acc
}

// CHECK-LABEL: @computed_lhs_and_resident_rhs
// CHECK: %[[B:.*]] = hw.stage {{.*}} order = [0, 1]
// CHECK-NEXT: scf.for
// CHECK-NEXT: %[[A:.*]] = tile.cast
// CHECK-NEXT: hw.async_dot %[[A]], %[[B]]
func.func @computed_lhs_and_resident_rhs(%p: !ptrs, %c: !acc, %n: i32) -> !acc {
  %b = tile.load %p {vector_axis = 0 : i32, vector_width = 8 : i32} : !ptrs
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !acc : i32 {
    %a = tile.cast %sum : !acc -> !half
    %next = tile.dot %a, %b, %sum {engine = #tile<engine wgmma>} : !half, !half -> !acc
    scf.yield %next : !acc
  }
  return %0 : !acc
}

// CHECK-LABEL: @large_invariant_lhs_leaves_the_registers
// CHECK-COUNT-2: hw.stage
// CHECK-NEXT: scf.for
func.func @large_invariant_lhs_leaves_the_registers(%a: tensor<64x1024xf16>, %b: tensor<1024x64xf16>, %c: !acc, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = tile.dot %a, %b, %c {engine = #tile<engine wgmma>} : tensor<64x1024xf16>, tensor<1024x64xf16> -> !acc
  }
  return
}

// CHECK-LABEL: @tf32_is_stored_along_k
// CHECK: hw.stage {{.*}} order = [0, 1]
func.func @tf32_is_stored_along_k(%a: !acc, %b: !acc) -> !acc {
  %0 = tile.dot %a, %b, %a {engine = #tile<engine wgmma>, tf32} : !acc, !acc -> !acc
  return %0 : !acc
}

// CHECK-LABEL: @mma_fetches_what_was_loaded
// CHECK: %[[BUFFER:.*]] = hw.stage
// CHECK: %[[B:.*]] = hw.fetch %[[BUFFER]]
// CHECK-NEXT: tile.dot %arg0, %[[B]]
func.func @mma_fetches_what_was_loaded(%a: !half, %p: !ptrs, %c: !acc) -> !acc {
  %b = tile.load %p : !ptrs
  %0 = tile.dot %a, %b, %c {engine = #tile<engine mma>} : !half, !half -> !acc
  return %0 : !acc
}

// CHECK-LABEL: @fma_fetches_both
// CHECK-COUNT-2: hw.stage
// CHECK-COUNT-2: hw.fetch
func.func @fma_fetches_both(%a: !acc, %b: !acc) -> !acc {
  %0 = tile.dot %a, %b, %a {engine = #tile<engine fma>} : !acc, !acc -> !acc
  return %0 : !acc
}

// Two warpgroups divide the columns of 64 rows, so each needs all of the left operand.
// CHECK-LABEL: @computed_lhs_of_two_warpgroups
// CHECK-COUNT-2: hw.stage
func.func @computed_lhs_of_two_warpgroups(%a: !half, %b: !half, %c: !acc) -> !acc attributes {tile.num_warps = 8 : i32} {
  %0 = tile.dot %a, %b, %c {engine = #tile<engine wgmma>} : !half, !half -> !acc
  return %0 : !acc
}
