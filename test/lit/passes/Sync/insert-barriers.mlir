// RUN: tegula-opt %s --insert-barriers | FileCheck %s --implicit-check-not=hw.barrier --implicit-check-not=hw.proxy_fence

#rows = #tile.layout<lanes = [8, 16, 32, 64, 128], warps = [256, 512]>
#line = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [32, 64]>
#other_lanes = #tile.layout<lanes = [2, 1, 4, 8, 16], warps = [32, 64]>
!ptr = !tile.ptr<f16>
!ptrs = tensor<64x64x!ptr, #rows>
!half = tensor<64x64xf16, #rows>
!acc = tensor<64x64xf32, #tile.layout<lanes = [2, 4, 64, 128, 256], warps = [1024, 2048]>>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

// One barrier serves both buffers, and a write waits only for reads of its own bytes.
// CHECK-LABEL: @reuse
// CHECK: hw.stage
// CHECK-NEXT: hw.stage
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.fetch
// CHECK-NEXT: hw.fetch
// CHECK-NEXT: hw.stage
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.stage
func.func @reuse(%x: !half) {
  %a = hw.stage %x {hw.shared_offset = 0, hw.shared_bytes = 8192} : !half -> !buffer
  %b = hw.stage %x {hw.shared_offset = 8192, hw.shared_bytes = 8192} : !half -> !buffer
  %0 = hw.fetch %a : !buffer -> !half
  %1 = hw.fetch %b : !buffer -> !half
  %apart = hw.stage %x {hw.shared_offset = 16384, hw.shared_bytes = 8192} : !half -> !buffer
  %over = hw.stage %x {hw.shared_offset = 4096, hw.shared_bytes = 8192} : !half -> !buffer
  return
}

// CHECK-LABEL: @around_a_loop
// CHECK-NEXT: scf.for
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.stage
// CHECK-NEXT: hw.barrier{{$}}
func.func @around_a_loop(%x: !half, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %a = hw.stage %x {hw.shared_offset = 0, hw.shared_bytes = 8192} : !half -> !buffer
    %0 = hw.fetch %a : !buffer -> !half
  }
  return
}

// CHECK-LABEL: @barrier_in_one_branch
// CHECK: tile.barrier
// CHECK: hw.barrier{{$}}
// CHECK-NEXT: hw.fetch
func.func @barrier_in_one_branch(%x: !half, %c: i1) {
  %a = hw.stage %x {hw.shared_offset = 0, hw.shared_bytes = 8192} : !half -> !buffer
  scf.if %c {
    tile.barrier
  }
  %0 = hw.fetch %a : !buffer -> !half
  return
}

// CHECK-LABEL: @one_fence_before_wgmma
// CHECK-COUNT-2: hw.stage
// CHECK-NEXT: hw.proxy_fence
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.async_dot
func.func @one_fence_before_wgmma(%x: !half, %c: !acc) {
  %a = hw.stage %x {hw.shared_offset = 0, hw.shared_bytes = 8192} : !half -> !buffer
  %b = hw.stage %x {hw.shared_offset = 8192, hw.shared_bytes = 8192} : !half -> !buffer
  %0 = hw.async_dot %a, %b, %c : !buffer, !buffer -> !acc
  return
}

// CHECK-LABEL: @counted_ring
// CHECK: hw.ring_wait
// CHECK-NEXT: hw.barrier{{$}}
// CHECK: hw.ring_release
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.ring_acquire
func.func @counted_ring() {
  %ring = hw.ring 2 x [!buffer] {hw.shared_offset = 0, hw.shared_bytes = 16384}
  %full = hw.ring_wait %ring -> !buffer
  %0 = hw.fetch %full : !buffer -> !half
  hw.ring_release %ring
  %slot = hw.ring_acquire %ring -> !buffer
  return
}

// One barrier shows this trip's slot to all, and frees that of the trip before.
// CHECK-LABEL: @pipelined_loop
// CHECK: hw.ring_wait
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: hw.ring_acquire
func.func @pipelined_loop(%n: i32) {
  %ring = hw.ring 3 x [!buffer] {hw.shared_offset = 0, hw.shared_bytes = 24576}
  scf.for %i = %n to %n step %n : i32 {
    %full = hw.ring_wait %ring -> !buffer
    %slot = hw.ring_acquire %ring -> !buffer
    hw.ring_commit %ring
    %0 = hw.fetch %full : !buffer -> !half
    hw.ring_release %ring
  }
  return
}

// CHECK-LABEL: @tma_needs_neither
func.func @tma_needs_neither(%c: !acc) {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk, hw.shared_offset = 0, hw.shared_bytes = 16384}
  %full = hw.ring_wait %ring -> !buffer
  %0 = hw.async_dot %full, %full, %c : !buffer, !buffer -> !acc
  hw.ring_release %ring
  %slot = hw.ring_acquire %ring -> !buffer
  return
}

// CHECK-LABEL: @each_thread_updates_its_own
func.func @each_thread_updates_its_own(%base: !ptr) {
  %bases = tile.splat %base : tensor<128x!ptr, #line>
  %i = tile.range 0 : tensor<128xi32, #line>
  %p = tile.addptr %bases, %i : tensor<128x!ptr, #line>, tensor<128xi32, #line>
  %x = tile.load %p : tensor<128x!ptr, #line>
  tile.store %p, %x : tensor<128x!ptr, #line>
  return
}

// CHECK-LABEL: @reading_what_others_stored
// CHECK: tile.store
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: tile.load
func.func @reading_what_others_stored(%base: !ptr, %x: !half) {
  %p = tile.splat %base : !ptrs
  tile.store %p, %x : !ptrs
  %0 = tile.load %base : !ptr
  return
}

// CHECK-LABEL: @in_place_across_lanes
// CHECK: hw.barrier within_warp
// CHECK-NEXT: tile.store
func.func @in_place_across_lanes(%base: !ptr, %y: tensor<128xf16, #other_lanes>) {
  %bases = tile.splat %base : tensor<128x!ptr, #line>
  %i = tile.range 0 : tensor<128xi32, #line>
  %p = tile.addptr %bases, %i : tensor<128x!ptr, #line>, tensor<128xi32, #line>
  %others = tile.splat %base : tensor<128x!ptr, #other_lanes>
  %j = tile.range 0 : tensor<128xi32, #other_lanes>
  %q = tile.addptr %others, %j : tensor<128x!ptr, #other_lanes>, tensor<128xi32, #other_lanes>
  %x = tile.load %p : tensor<128x!ptr, #line>
  tile.store %q, %y : tensor<128x!ptr, #other_lanes>
  return
}

// Arguments of one storage may overlap in any way.
// CHECK-LABEL: @storages
// CHECK: tile.store %arg2
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: tile.store %arg1
func.func @storages(%in: !ptr {tile.storage = 0 : i32}, %same: !ptr {tile.storage = 0 : i32},
                    %other: !ptr {tile.storage = 1 : i32}) {
  %x = tile.load %in : !ptr
  tile.store %other, %x : !ptr
  tile.store %same, %x : !ptr
  return
}

// One thread's atomic stands for all threads.
// CHECK-LABEL: @lock
// CHECK: tile.atomic_cas acquire
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: tile.store
// CHECK-NEXT: hw.barrier{{$}}
// CHECK-NEXT: tile.atomic_rmw xchg release
func.func @lock(%lock: !tile.ptr<i32>, %base: !ptr, %x: !half, %n: i32) {
  %p = tile.splat %base : !ptrs
  %0 = tile.atomic_cas acquire gpu %lock, %n, %n : !tile.ptr<i32>
  tile.store %p, %x : !ptrs
  %1 = tile.atomic_rmw xchg release gpu %lock, %n : !tile.ptr<i32>
  return
}

// The other warpgroup could not reach a barrier within a turn.
// CHECK-LABEL: @before_a_turn
// CHECK: hw.proxy_fence
// CHECK-NEXT: hw.barrier
// CHECK-NEXT: hw.take_turn
// CHECK-NEXT: hw.async_dot
func.func @before_a_turn(%x: tensor<64x64xf16>, %a: tensor<128x64xf16>, %c: tensor<128x64xf32>)
    attributes {tile.num_warps = 8 : i32} {
  %b = hw.stage %x {hw.shared_offset = 0 : i32, hw.shared_bytes = 8192 : i32}
    : tensor<64x64xf16> -> <tensor<64x64xf16>, order = [1, 0], swizzle = 128>
  hw.take_turn
  %0 = hw.async_dot %a, %b, %c : tensor<128x64xf16>,
    <tensor<64x64xf16>, order = [1, 0], swizzle = 128> -> tensor<128x64xf32>
  hw.pass_turn
  return
}
