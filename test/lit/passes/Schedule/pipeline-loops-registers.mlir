// RUN: tegula-opt %s --pipeline-loops 2>/dev/null | FileCheck %s --implicit-check-not=tile.load

#threads = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [32, 64]>
!ptr = !tile.ptr<f32>
!small = tensor<128x!ptr, #threads>
!large = tensor<4096x!ptr, #threads>

// CHECK-LABEL: @carried_pointer
// CHECK: %[[FIRST:.*]] = tile.load %{{.*}}, %
// CHECK-NEXT: %[[SECOND:.*]] = tile.addptr %arg0
// CHECK-NEXT: scf.for {{.*}} %[[P:arg[0-9]]] = %[[SECOND]], %[[X:.*]] = %[[FIRST]])
// CHECK: %[[HAS_NEXT:.*]] = arith.cmpi ugt
// CHECK: %[[POINTERS:.*]] = tile.splat %[[P]]
// CHECK: %[[NEXT_MASK:.*]] = tile.splat %[[HAS_NEXT]]
// CHECK-NEXT: %[[NEXT:.*]] = tile.load %[[POINTERS]], %[[NEXT_MASK]]
// CHECK: tile.store %{{.*}}, %[[X]]
// CHECK: scf.yield %{{.*}}, %[[NEXT]]
func.func @carried_pointer(%in: !ptr {tile.storage = 0 : i32}, %out: !ptr {tile.storage = 1 : i32}, %n: i32) {
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.barrier
  }
  %to = tile.splat %out : !small
  %0 = scf.for %i = %n to %n step %n iter_args(%p = %in) -> !ptr : i32 {
    %from = tile.splat %p : !small
    %x = tile.load %from : !small
    tile.store %to, %x : !small
    %next = tile.addptr %p, %n : !ptr, i32
    scf.yield %next : !ptr
  }
  return
}

// Too large, written by the loop, at an address that it read before, and always at one place.
// CHECK-LABEL: @must_stay
// CHECK: scf.for
// CHECK-COUNT-4: tile.load
func.func @must_stay(%in: !ptr {tile.storage = 0 : i32}, %out: !ptr {tile.storage = 1 : i32},
                     %table: !tile.ptr<i32> {tile.storage = 2 : i32}, %n: i32) {
  hw.producer attributes {tile.num_warps = 1 : i32} {
    hw.barrier
  }
  %to = tile.splat %out : !large
  %0 = scf.for %i = %n to %n step %n iter_args(%p = %table) -> !tile.ptr<i32> : i32 {
    %row = tile.addptr %in, %i : !ptr, i32
    %from = tile.splat %row : !large
    %x = tile.load %from : !large
    tile.store %to, %x : !large
    %written = tile.addptr %out, %i : !ptr, i32
    %y = tile.load %written : !ptr
    tile.store %out, %y : !ptr
    %offset = tile.load %p : !tile.ptr<i32>
    %next = tile.addptr %p, %offset : !tile.ptr<i32>, i32
    %state = tile.load %in : !ptr
    tile.store %out, %state : !ptr
    scf.yield %next : !tile.ptr<i32>
  }
  return
}
