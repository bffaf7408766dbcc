// RUN: tegula-opt %s -split-input-file -verify-diagnostics --lower-to-nvvm | FileCheck %s

#line = #tile.layout<lanes = [4, 8, 16, 32, 64], warps = []>
!ptrs = tensor<384x!tile.ptr<f32>, #line>

// Three vectors and not four: the registers past 384 are dead.
// CHECK-LABEL: llvm.func @copy
// CHECK-SAME: !llvm.ptr<1> {tile.name = "p", tile.written}
// CHECK-SAME: nvvm.kernel, nvvm.maxnreg = 64 : i32, nvvm.reqntid = array<i32: 32>
// CHECK-COUNT-3: thread.load
// CHECK-NOT: thread.load
// CHECK-COUNT-3: thread.store
// CHECK-NOT: thread.store
func.func @copy(%p: !tile.ptr<f32> {tile.name = "p", tile.written}) attributes {tile.num_warps = 1 : i32, tile.maxnreg = 64 : i32} {
  %range = tile.range 0 : tensor<384xi32, #line>
  %bases = tile.splat %p : !ptrs
  %ps = tile.addptr %bases, %range : !ptrs, tensor<384xi32, #line>
  %x = tile.load %ps {vector_axis = 0 : i32, vector_width = 4 : i32} : !ptrs
  tile.store %ps, %x {vector_axis = 0 : i32, vector_width = 4 : i32} : !ptrs
  return
}

// -----

#fragments = #tile.layout<lanes = [2, 4, 64, 128, 256], warps = [1024, 2048]>
!ptrs = tensor<64x64x!tile.ptr<f16>, #tile.layout<lanes = [8, 16, 32, 64, 128], warps = [256, 512]>>
!half = tensor<64x64xf16, #fragments>
!acc = tensor<64x64xf32, #fragments>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

module attributes {tile.target = "sm_90a"} {
  // CHECK-LABEL: llvm.func @product
  // CHECK-COUNT-4: thread.cp_async
  // CHECK: nvvm.cp.async.commit.group
  // CHECK: nvvm.cp.async.wait.group 1
  // CHECK: nvvm.fence.proxy
  // CHECK: nvvm.barrier
  // CHECK-COUNT-4: nvvm.ldmatrix
  // CHECK: thread.wgmma_fence
  // CHECK-COUNT-4: thread.wgmma {{.*}}transpose_b
  // CHECK: nvvm.wgmma.commit.group
  // CHECK: thread.wgmma_wait
  // CHECK-COUNT-4: nvvm.stmatrix
  func.func @product(%base: !tile.ptr<f16>) {
    %p = tile.splat %base : !ptrs
    %ring = hw.ring 2 x [!buffer] {hw.shared_offset = 0, hw.shared_bytes = 16384}
    %slot = hw.ring_acquire %ring -> !buffer
    hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 8 : i32} : !ptrs, !buffer
    hw.ring_commit %ring
    %b = hw.ring_wait %ring {pending = 1 : i32} -> !buffer
    hw.proxy_fence
    hw.barrier
    %a = hw.fetch %b : !buffer -> !half
    %zero = arith.constant dense<0.0> : !acc
    %started = hw.async_dot %a, %b, %zero : !half, !buffer -> !acc
    %done = hw.dot_wait pending 0 (%started : !acc)
    %narrow = tile.cast %done : !acc -> !half
    %out = hw.stage %narrow {hw.shared_offset = 16384, hw.shared_bytes = 8192} : !half -> !buffer
    return
  }
}

// -----

!buffer = !hw.buffer<tensor<64x128xf16>, order = [1, 0], swizzle = 128>
#tensor = #hw.tensor<address = 1 * arg0, shape = [1 * arg1, 128], strides = [256]>

// The producer adds a warpgroup, and the tensor map a parameter. Each panel is a box.
// CHECK-LABEL: llvm.func @roles
// CHECK-SAME: hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg0, {{.*}}>, box = tensor<64x64xf16>, swizzle = 128>
// CHECK-SAME: nvvm.grid_constant
// CHECK-SAME: nvvm.reqntid = array<i32: 384>
// CHECK: nvvm.mbarrier.init
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.barrier
// CHECK-DAG: nvvm.setmaxregister decrease
// CHECK-DAG: nvvm.setmaxregister increase
// CHECK-DAG: nvvm.cp.async.bulk.tensor.shared.cluster.global
// CHECK-DAG: nvvm.cp.async.bulk.tensor.shared.cluster.global
// CHECK-DAG: thread.mbarrier_wait
// CHECK-DAG: thread.mbarrier_arrive
module attributes {tile.target = "sm_90a"} {
  func.func @roles(%p: !tile.ptr<f16>, %n: i32) attributes {tile.num_warps = 8 : i32} {
    %ring = hw.ring 1 x [!buffer] {signalled, bulk, hw.shared_offset = 0, hw.shared_bytes = 16384, hw.signal_offset = 16384}
    hw.producer attributes {tile.num_warps = 1 : i32} {
      %slot = hw.ring_acquire %ring -> !buffer
      hw.bulk_load [%n, %n] to %slot {tensor = #tensor} : !buffer
      hw.ring_commit %ring
    }
    %full = hw.ring_wait %ring -> !buffer
    hw.ring_release %ring
    return
  }
}

// -----

func.func @left_over(%p: !tile.ptr<f16>, %n: i32, %one: i64) {
  %d = tile.make_descriptor %p shape [%n] strides [%one] : !tile.ptr<f16> -> !tile.descriptor<tensor<64xf16>>
  // expected-error @+1 {{cannot be lowered to per-thread code}}
  %x = tile.descriptor_load %d[%n] : !tile.descriptor<tensor<64xf16>> -> tensor<64xf16>
  return
}
