// RUN: tegula-opt %s --version-signs 2>/dev/null | FileCheck %s

!ptr = !tile.ptr<f32>
!indices = tensor<64xi32>
!pointers = tensor<64x!ptr>

// CHECK-LABEL: @wrapped
// CHECK: %[[HOLDS:.*]] = arith.cmpi sge
// CHECK: scf.if %[[HOLDS]]
// CHECK: tile.assume
// CHECK: tile.load
// CHECK: } else {
// CHECK-NOT: tile.assume
// CHECK: tile.load
// CHECK: tile.num_stages = 1
// CHECK: } {tile.fallback}
func.func @wrapped(%p: !ptr {tile.divisibility = 16 : i32}, %block: i32,
                   %n: i32 {tile.divisibility = 16 : i32}) {
  %width = arith.constant 64 : i32
  %start = arith.muli %block, %width : i32
  %starts = tile.splat %start : !indices
  %range = tile.range 0 : !indices
  %sum = arith.addi %starts, %range : !indices
  %ns = tile.splat %n : !indices
  %columns = arith.remsi %sum, %ns : !indices
  %base = tile.splat %p : !pointers
  %at = tile.addptr %base, %columns : !pointers, !indices
  scf.for %k = %n to %n step %n : i32 {
    %x = tile.load %at : !pointers
    tile.print ""(%x) {is_signed = array<i32: 0>} : tensor<64xf32>
  }
  return
}
