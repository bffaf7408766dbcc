// Every op on tiles survives its own syntax and the generic one.
// RUN: tegula-opt %s --verify-roundtrip | FileCheck %s

!rows = !hw.buffer<tensor<64x32xf16>, order = [1, 0], swizzle = 64>
!columns = !hw.buffer<tensor<32x64xf16>, order = [0, 1], swizzle = 64>
!acc = tensor<64x64xf32>

// CHECK-LABEL: @buffers
func.func @buffers(%x: tensor<64x32xf16>, %acc: !acc) {
  // CHECK: hw.stage %{{.*}} : tensor<64x32xf16> -> <tensor<64x32xf16>, order = [1, 0], swizzle = 64>
  %a = hw.stage %x : tensor<64x32xf16> -> !rows
  %b = hw.view %a : !rows -> !columns
  hw.proxy_fence
  // CHECK: hw.barrier{{$}}
  hw.barrier
  // CHECK: hw.barrier within_warp
  hw.barrier within_warp
  %y = hw.fetch %a : !rows -> tensor<64x32xf16>
  %0 = hw.async_dot %a, %b, %acc : !rows, !columns -> !acc
  %1 = hw.async_dot %y, %b, %0 : tensor<64x32xf16>, !columns -> !acc
  // CHECK: hw.dot_wait pending 1{{$}}
  hw.dot_wait pending 1
  // CHECK: hw.dot_wait pending 0{{ ?}}(%{{.*}} : tensor<64x64xf32>) reading
  %2 = hw.dot_wait pending 0 (%1 : !acc) reading %a : !rows
  return
}

// CHECK-LABEL: @ring
func.func @ring(%p: tensor<64x32x!tile.ptr<f16>>, %mask: tensor<64x32xi1>, %c: i1) {
  // CHECK: hw.ring 3 x [!hw.buffer
  %ring = hw.ring 3 x [!rows, !rows]
  %slot:2 = hw.ring_acquire %ring -> !rows, !rows
  hw.copy %p to %slot#0 {vector_axis = 1 : i32, vector_width = 2 : i32} : tensor<64x32x!tile.ptr<f16>>, !rows
  // CHECK: hw.copy %{{.*}}, %{{.*}} to %{{.*}}#1 {vector_axis = 1
  hw.copy %p, %mask to %slot#1 {vector_axis = 1 : i32, vector_width = 8 : i32} : tensor<64x32x!tile.ptr<f16>>, !rows
  hw.ring_commit %ring
  %full:2 = hw.ring_wait %ring {pending = 1 : i32} -> !rows, !rows
  // CHECK: hw.ring_release %{{.*}} if %{{.*}} {lagging}
  hw.ring_release %ring if %c {lagging}
  hw.ring_release %ring
  return
}

// CHECK-LABEL: @tma
func.func @tma(%base: !tile.ptr<f16>, %x: tensor<64x32xf16>, %i: i32) {
  %ring = hw.ring 2 x [!rows] {signalled, bulk}
  // CHECK: hw.producer attributes {tile.num_warps = 1 : i32}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    %slot = hw.ring_acquire %ring -> !rows
    // CHECK: hw.bulk_load [%{{.*}}, %{{.*}}] to
    hw.bulk_load [%i, %i] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !rows
    hw.ring_commit %ring
  }
  %store_buffer = hw.store_buffer {slots = 2 : i32}
  // CHECK: hw.bulk_store %{{.*}} to %{{.*}}[%{{.*}}, %{{.*}}] through
  hw.bulk_store %x to %base[%i, %i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : tensor<64x32xf16>
  hw.store_buffer_flush %store_buffer
  return
}
