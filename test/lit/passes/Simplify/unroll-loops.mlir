// RUN: tegula-opt %s --unroll-loops --canonicalize | FileCheck %s --implicit-check-not=tile.unroll

// CHECK-LABEL: @run_time_bounds
// CHECK-SAME: %[[FIRST:[^:]*]]: i32, %{{[^:]*}}: i32)
// CHECK: scf.for %{{.*}} = %[[FIRST]] to %{{.*}} step %c6_i32
// CHECK-COUNT-2: tile.store
// CHECK-NEXT: } {tile.num_stages = 4 : i32}
// CHECK: scf.for %{{.*}} = %{{.*}} to %{{.*}} step %c3_i32
// CHECK-NEXT: tile.store
// CHECK-NEXT: } {tile.num_stages = 1 : i32}
func.func @run_time_bounds(%p: !tile.ptr<i32>, %first: i32, %end: i32) {
  %c3 = arith.constant 3 : i32
  scf.for %i = %first to %end step %c3 : i32 {
    tile.store %p, %i : !tile.ptr<i32>
  } {tile.unroll = 2 : i32, tile.num_stages = 4 : i32}
  return
}

// CHECK-LABEL: @negative_bounds_and_a_trip_left_over
// CHECK: scf.for %{{.*}} = %c-12_i32 to %c-5_i32 step %c4_i32
// CHECK-COUNT-2: tile.store
// CHECK-NEXT: }
// CHECK-NEXT: tile.store %{{.*}}, %c-4_i32
// CHECK-NEXT: return
func.func @negative_bounds_and_a_trip_left_over(%p: !tile.ptr<i32>) {
  %first = arith.constant -12 : i32
  %end = arith.constant -3 : i32
  %c2 = arith.constant 2 : i32
  scf.for %i = %first to %end step %c2 : i32 {
    tile.store %p, %i : !tile.ptr<i32>
  } {tile.unroll = 2 : i32}
  return
}

// CHECK-LABEL: @fewer_trips_than_the_factor
// CHECK-NOT: scf.for
// CHECK: tile.store %{{.*}}, %c1_i64
// CHECK-NEXT: tile.store %{{.*}}, %c2_i64
// CHECK-NEXT: return
func.func @fewer_trips_than_the_factor(%p: !tile.ptr<i64>) {
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant 3 : i64
  scf.for %i = %c1 to %c3 step %c1 : i64 {
    tile.store %p, %i : !tile.ptr<i64>
  } {tile.unroll = 8 : i32}
  scf.for %i = %c3 to %c1 step %c1 : i64 {
    tile.store %p, %i : !tile.ptr<i64>
  } {tile.unroll = 8 : i32}
  return
}
