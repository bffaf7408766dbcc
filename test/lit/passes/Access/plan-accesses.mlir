// RUN: tegula-opt %s --plan-accesses -verify-diagnostics | FileCheck %s --implicit-check-not=tile.hint --implicit-check-not=tile.assume

!line = tensor<64xi32>
!pointers = tensor<64x!tile.ptr<f16>>

// CHECK-LABEL: @masks
// CHECK: tile.load {{.*}} {vector_axis = 0 : i32, vector_width = 8 : i32}
// CHECK: tile.store {{.*}} {vector_axis = 0 : i32, vector_width = 1 : i32}
func.func @masks(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %n: i32 {tile.divisibility = 16 : i32}) {
  %i = tile.range 0 : !line
  %bases = tile.splat %base : !pointers
  %p = tile.addptr %bases, %i : !pointers, !line
  %ns = tile.splat %n : !line
  %below = arith.cmpi slt, %i, %ns : !line
  // expected-remark-re @+1 {{load: 16-byte accesses along axis 0{{$}}}}
  %x = tile.load %p, %below : !pointers
  %up_to = arith.cmpi sle, %i, %ns : !line
  // expected-remark @+1 {{store: 2-byte accesses along axis 0, limited by the mask}}
  tile.store %p, %x, %up_to : !pointers
  return
}

func.func @alignment_and_extent(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}) {
  %i = tile.range 2 : !line
  %bases = tile.splat %base : !pointers
  %p = tile.addptr %bases, %i : !pointers, !line
  // expected-remark @+1 {{4-byte accesses along axis 0, limited by alignment}}
  %0 = tile.load %p : !pointers
  %q = tile.window %p [0] : !pointers -> tensor<21x!tile.ptr<f16>>
  // expected-remark @+1 {{2-byte accesses along axis 0, limited by the extent}}
  %1 = tile.load %q : tensor<21x!tile.ptr<f16>>
  return
}

// A negative dividend breaks the runs, unless a promise rules it out.
func.func @remainders(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %n: i32 {tile.divisibility = 16 : i32}, %any: i32, %flag: i1) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %i = tile.range 0 : !line
  %bases = tile.splat %base : !pointers
  %ns = tile.splat %n : !line

  %10 = arith.muli %any, %c64 : i32
  %11 = tile.splat %10 : !line
  %12 = arith.addi %11, %i : !line
  scf.if %flag {
    %positive = arith.cmpi sge, %10, %c0 : i32
    tile.assume %positive
    %21 = tile.splat %10 : !line
    %22 = arith.addi %21, %i : !line
    %23 = arith.remsi %22, %ns : !line
    %24 = tile.addptr %bases, %23 : !pointers, !line
    // expected-remark @+1 {{16-byte}}
    %25 = tile.load %24 : !pointers
  }
  %13 = arith.remsi %12, %ns : !line
  %14 = tile.addptr %bases, %13 : !pointers, !line
  // expected-remark @+1 {{2-byte accesses along axis 0, limited by contiguity (the left side of a % may be negative;}}
  %15 = tile.load %14 : !pointers

  %30 = tile.hint %13 {divisibility = array<i64: 64>} : !line
  %31 = tile.hint %30 {contiguity = array<i64: 64>} : !line
  %32 = tile.addptr %bases, %31 : !pointers, !line
  // expected-remark @+1 {{16-byte}}
  %33 = tile.load %32 : !pointers
  return
}

func.func @loops(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %two = arith.constant dense<2> : !line
  %i = tile.range 0 : !line
  %bases = tile.splat %base : !pointers
  %start = tile.addptr %bases, %i : !pointers, !line
  scf.for %k = %c0 to %n step %c4 iter_args(%p = %start) -> !pointers : i32 {
    // expected-remark @+1 {{4-byte accesses along axis 0, limited by alignment}}
    %0 = tile.load %p : !pointers
    %ks = tile.splat %k : !line
    %q = tile.addptr %start, %ks : !pointers, !line
    // expected-remark @+1 {{8-byte accesses along axis 0, limited by alignment}}
    %1 = tile.load %q : !pointers
    %next = tile.addptr %p, %two : !pointers, !line
    scf.yield %next : !pointers
  }
  return
}

// Columns are contiguous here, whether or not a vector can be proved.
func.func @axes(%base: !tile.ptr<f32> {tile.divisibility = 16 : i32}, %pitch: i32 {tile.divisibility = 16 : i32}, %n: i32) {
  %i = tile.range 0 : tensor<12xi32>
  %0 = tile.reshape %i : tensor<12xi32> -> tensor<12x1xi32>
  %rows = tile.broadcast %0 : tensor<12x1xi32> -> tensor<12x12xi32>
  %1 = tile.permute %rows [1, 0] : tensor<12x12xi32> -> tensor<12x12xi32>
  %2 = tile.splat %pitch : tensor<12x12xi32>
  %columns = arith.muli %1, %2 : tensor<12x12xi32>
  %3 = tile.splat %base : tensor<12x12x!tile.ptr<f32>>
  %tops = tile.addptr %3, %columns : tensor<12x12x!tile.ptr<f32>>, tensor<12x12xi32>
  // expected-remark @+1 {{4-byte accesses along axis 1, limited by contiguity}}
  %4 = tile.load %tops : tensor<12x12x!tile.ptr<f32>>

  %5 = tile.addptr %tops, %rows : tensor<12x12x!tile.ptr<f32>>, tensor<12x12xi32>
  // expected-remark @+1 {{16-byte accesses along axis 0}}
  %6 = tile.load %5 : tensor<12x12x!tile.ptr<f32>>

  %7 = tile.splat %n : tensor<12x12xi32>
  %wrapped = arith.remsi %rows, %7 : tensor<12x12xi32>
  %8 = tile.addptr %tops, %wrapped : tensor<12x12x!tile.ptr<f32>>, tensor<12x12xi32>
  // expected-remark @+1 {{4-byte accesses along axis 0, limited by contiguity}}
  %9 = tile.load %8 : tensor<12x12x!tile.ptr<f32>>
  return
}

// CHECK-LABEL: @assumed_multiple
// CHECK-NOT: arith.remsi
func.func @assumed_multiple(%base: !tile.ptr<f16> {tile.divisibility = 16 : i32}, %start: i32) {
  %c0 = arith.constant 0 : i32
  %c12 = arith.constant 12 : i32
  %i = tile.range 0 : !line
  %rest = arith.remsi %start, %c12 : i32
  %exact = arith.cmpi eq, %rest, %c0 : i32
  tile.assume %exact
  %first = tile.addptr %base, %start : !tile.ptr<f16>, i32
  %firsts = tile.splat %first : !pointers
  %p = tile.addptr %firsts, %i : !pointers, !line
  // expected-remark @+1 {{8-byte accesses along axis 0, limited by alignment}}
  %x = tile.load %p : !pointers
  return
}
