// RUN: tegula-opt %s --count-loops | FileCheck %s

!half = tensor<16x16xf16>
!acc = tensor<16x16xf32>

// CHECK-LABEL: @counted
// CHECK: %[[TRIPS:.*]]:2 = scf.while {{.*}} : (i32, i64) -> (i32, i64)
// CHECK-NOT: tile.dot
// CHECK: scf.for {{.*}} to %[[TRIPS]]#1
// CHECK: tile.dot
func.func @counted(%a: !half, %c: !acc, %first: i32, %n: i32) -> !acc {
  %0:2 = scf.while (%i = %first, %sum = %c) : (i32, !acc) -> (i32, !acc) {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %i, %sum : i32, !acc
  } do {
  ^bb0(%i: i32, %sum: !acc):
    %product = tile.dot %a, %a, %sum : !half, !half -> !acc
    %next = arith.addi %i, %i : i32
    scf.yield %next, %product : i32, !acc
  }
  return %0#1 : !acc
}

// CHECK-LABEL: @the_loop_writes_its_own_bound
// CHECK-NOT: scf.for
func.func @the_loop_writes_its_own_bound(%a: !half, %c: !acc, %p: !tile.ptr<i32>, %n: i32) -> !acc {
  %0 = scf.while (%sum = %c) : (!acc) -> !acc {
    %i = tile.load %p : !tile.ptr<i32>
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %sum : !acc
  } do {
  ^bb0(%sum: !acc):
    %product = tile.dot %a, %a, %sum : !half, !half -> !acc
    tile.store %p, %n : !tile.ptr<i32>
    scf.yield %product : !acc
  }
  return %0 : !acc
}
