// RUN: tegula-opt %s --check-bounds | FileCheck %s

// CHECK-LABEL: @masked(
// CHECK-SAME: %[[BEGIN:[^:]*]]: i64 {tile.name = "x.begin"}
// CHECK-SAME: %[[END:[^:]*]]: i64 {tile.name = "x.end"})
// CHECK: %[[INSIDE:.*]] = arith.andi
// CHECK: %[[MASK:.*]] = arith.andi %arg1, %[[INSIDE]]
// CHECK: %[[HOLDS:.*]] = arith.cmpi eq, %arg1, %[[MASK]]
// CHECK: tile.assert %[[HOLDS]], "out-of-bounds store through 'x'"
// CHECK: tile.store %arg0, %arg2, %[[MASK]]
func.func @masked(%x: !tile.ptr<i32> {tile.name = "x"}, %mask: i1, %value: i32)
    attributes {tile.check_bounds} {
  tile.store %x, %value, %mask : !tile.ptr<i32>
  return
}

// CHECK-LABEL: @without_debug(%arg0: !tile.ptr<i32>, %arg1: i32)
// CHECK-NEXT: tile.store %arg0, %arg1 :
func.func @without_debug(%x: !tile.ptr<i32>, %value: i32) {
  tile.store %x, %value : !tile.ptr<i32>
  return
}
