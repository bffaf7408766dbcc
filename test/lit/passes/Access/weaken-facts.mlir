// RUN: tegula-opt %s --weaken-facts 2>/dev/null | FileCheck %s

!line = tensor<512xi32>
!pointers = tensor<512x!tile.ptr<f32>>

// A vector holds four elements, and the value that is stored widens nothing.
// CHECK-LABEL: @fill
// CHECK-SAME: !tile.ptr<f32> {tile.divisibility = 16 : i32}
// CHECK-SAME: i32 {tile.divisibility = 4 : i32}, %{{[a-z0-9]+}}: i32)
func.func @fill(%out: !tile.ptr<f32> {tile.divisibility = 16 : i32},
                %n: i32 {tile.divisibility = 16 : i32},
                %value: i32 {tile.divisibility = 16 : i32}) {
  %i = tile.range 0 : !line
  %ns = tile.splat %n : !line
  %inside = arith.cmpi slt, %i, %ns : !line
  %base = tile.splat %out : !pointers
  %p = tile.addptr %base, %i : !pointers, !line
  %number = arith.sitofp %value : i32 to f32
  %numbers = tile.splat %number : tensor<512xf32>
  tile.store %p, %numbers, %inside : !pointers
  return
}
