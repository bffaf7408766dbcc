// RUN: tegula-opt %s --keep-waiting-loops --canonicalize | FileCheck %s

// CHECK-LABEL: @waits
// CHECK: scf.while
// CHECK:   tile.load {{.*}}is_volatile
func.func @waits(%flag: !tile.ptr<i32>, %old: i32) {
  scf.while : () -> () {
    %now = tile.load %flag : !tile.ptr<i32>
    %same = arith.cmpi eq, %now, %old : i32
    scf.condition(%same)
  } do {
    scf.yield
  }
  return
}

// CHECK-LABEL: @searches
// CHECK: scf.while
// CHECK-NOT: is_volatile
func.func @searches(%start: !tile.ptr<i32>, %step: i32) -> !tile.ptr<i32> {
  %found = scf.while (%p = %start) : (!tile.ptr<i32>) -> !tile.ptr<i32> {
    %item = tile.load %p : !tile.ptr<i32>
    %differs = arith.cmpi ne, %item, %step : i32
    scf.condition(%differs) %p : !tile.ptr<i32>
  } do {
  ^bb0(%p: !tile.ptr<i32>):
    %next = tile.addptr %p, %step : !tile.ptr<i32>, i32
    scf.yield %next : !tile.ptr<i32>
  }
  return %found : !tile.ptr<i32>
}
