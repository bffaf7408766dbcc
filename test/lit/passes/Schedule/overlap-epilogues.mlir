// RUN: tegula-opt %s --overlap-epilogues | FileCheck %s

!acc = tensor<128x128xf32>
!left = !hw.buffer<tensor<128x64xf16>, order = [1, 0], swizzle = 128>
!right = !hw.buffer<tensor<64x128xf16>, order = [1, 0], swizzle = 128>
!pointers = tensor<128x128x!tile.ptr<f16>>

// Two pieces take four trips, and one barrier keeps the tiles in order.
// CHECK-LABEL: @two_pieces
// CHECK: scf.for {{.*}} -> (tensor<128x64xf16>, tensor<128x64xf16>, i32)
// CHECK: hw.async_dot
// CHECK: tile.store {{.*}}hw.piece_of = 0
// CHECK-NEXT: } {hw.hidden, hw.staggered}
// CHECK: tile.store {{.*}}hw.piece_of = 0
// CHECK-NEXT: } {hw.hidden, hw.staggered}
// CHECK: tile.cast
// CHECK: hw.barrier
// CHECK: scf.if
// CHECK-COUNT-2: tile.store
// CHECK: arith.constant 4 : i32
func.func @two_pieces(%out: !tile.ptr<f16>, %n: i32, %zero: !acc) attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!left, !right] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
  ^bb0:
  }
  %c1 = arith.constant 1 : i32
  %to = tile.splat %out : !pointers
  scf.for %tile = %c1 to %n step %c1 : i32 {
    %sum = scf.for %k = %c1 to %n step %c1 iter_args(%acc = %zero) -> !acc : i32 {
      %slot:2 = hw.ring_wait %ring -> !left, !right
      %next = hw.async_dot %slot#0, %slot#1, %acc : !left, !right -> !acc
      hw.ring_release %ring
      scf.yield %next : !acc
    }
    %half = tile.cast %sum : !acc -> tensor<128x128xf16>
    tile.store %to, %half : !pointers
  }
  return
}

// The next tile reads what this one stores, before its dots.
// CHECK-LABEL: @read_again
// CHECK-NOT: hw.hidden
func.func @read_again(%out: !tile.ptr<f16>, %n: i32) attributes {tile.num_warps = 8 : i32} {
  %ring = hw.ring 2 x [!left, !right] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
  ^bb0:
  }
  %c1 = arith.constant 1 : i32
  %to = tile.splat %out : !pointers
  scf.for %tile = %c1 to %n step %c1 : i32 {
    %old = tile.load %to : !pointers
    %start = tile.cast %old : tensor<128x128xf16> -> !acc
    %sum = scf.for %k = %c1 to %n step %c1 iter_args(%acc = %start) -> !acc : i32 {
      %slot:2 = hw.ring_wait %ring -> !left, !right
      %next = hw.async_dot %slot#0, %slot#1, %acc : !left, !right -> !acc
      hw.ring_release %ring
      scf.yield %next : !acc
    }
    %half = tile.cast %sum : !acc -> tensor<128x128xf16>
    tile.store %to, %half : !pointers
  }
  return
}
