// RUN: tegula-opt %s --hoist-invariants | FileCheck %s

// A load stays where the loop may write its memory.
// CHECK-LABEL: @nested
// CHECK-NEXT: tile.splat
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.muli
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.load
func.func @nested(%p: !tile.ptr<f32>, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    scf.for %j = %n to %n step %n : i32 {
      %ps = tile.splat %p : tensor<64x!tile.ptr<f32>>
      %square = arith.muli %i, %i : i32
      %x = tile.load %ps : tensor<64x!tile.ptr<f32>>
      tile.store %ps, %x : tensor<64x!tile.ptr<f32>>
    }
  }
  return
}

// CHECK-LABEL: @only_reads
// CHECK-NEXT: %[[RUNS:.*]] = arith.cmpi slt
// CHECK-NEXT: tile.load %{{.*}}, %[[RUNS]]
// CHECK-NEXT: math.exp
// CHECK-NEXT: scf.for
func.func @only_reads(%p: !tile.ptr<f32>, %first: i32, %n: i32) {
  scf.for %i = %first to %n step %n : i32 {
    %x = tile.load %p : !tile.ptr<f32>
    %y = math.exp %x : f32
  }
  return
}

// CHECK-LABEL: @declined
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.splat
func.func @declined(%n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %ns = tile.splat %n : tensor<64xi32>
  } {tile.no_licm}
  return
}

// CHECK-LABEL: @grid_wait
// CHECK-NEXT: tile.grid_wait
// CHECK-NEXT: scf.for
// CHECK-NOT: tile.grid_wait
func.func @grid_wait(%n: i32, %first: i1) {
  scf.for %i = %n to %n step %n : i32 {
    scf.for %j = %n to %n step %n : i32 {
      scf.if %first {
        tile.grid_wait
      }
    } {tile.no_licm}
  }
  return
}
