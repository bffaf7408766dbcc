// RUN: tegula-opt %s -verify-diagnostics --assign-layouts --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=tile.convert_layout

!ptr = !tile.ptr<f32>
!ptrs = tensor<64x64x!ptr>
!half = tensor<64x64xf16>
!float = tensor<64x64xf32>
!buffer = !hw.buffer<!half, order = [1, 0], swizzle = 128>

module attributes {tile.target = "sm_90a"} {
  // CHECK-LABEL: @one_layout_around_a_loop
  // CHECK: tile.load {{.*}}, [[LAYOUT:#tile.layout<lanes = .4, 8, 16, 32, 64., warps = .128, 256.>]]>
  // CHECK: scf.for {{.*}} [[LAYOUT]]
  // CHECK: math.exp {{.*}} [[LAYOUT]]
  // CHECK: tile.store {{.*}} [[LAYOUT]]
  func.func @one_layout_around_a_loop(%base: !ptr, %n: i32) {
    %p = tile.splat %base : !ptrs
    %x = tile.load %p {vector_axis = 1 : i32, vector_width = 4 : i32} : !ptrs
    %y = scf.for %i = %n to %n step %n iter_args(%last = %x) -> !float : i32 {
      %next = math.exp %last : !float
      scf.yield %next : !float
    }
    tile.store %p, %y {vector_axis = 1 : i32, vector_width = 4 : i32} : !ptrs
    return
  }

  // The addresses are built in the layouts of their accesses. Only the data is converted.
  // CHECK-LABEL: @rows_to_columns
  // CHECK: tile.addptr
  // CHECK: tile.load {{.*}} #tile.layout<lanes = [4, 8, 16, 32, 64]
  // CHECK: tile.convert_layout
  // CHECK: tile.store {{.*}} #tile.layout<lanes = [256, 512, 1024, 2048, 1]
  func.func @rows_to_columns(%base: !ptr) {
    %range = tile.range 0 : tensor<4096xi32>
    %offsets = tile.reshape %range : tensor<4096xi32> -> tensor<64x64xi32>
    %bases = tile.splat %base : !ptrs
    %p = tile.addptr %bases, %offsets : !ptrs, tensor<64x64xi32>
    // expected-remark @+1 {{layout is converted through}}
    %x = tile.load %p {vector_axis = 1 : i32, vector_width = 4 : i32} : !ptrs
    %q = tile.permute %p [1, 0] : !ptrs -> !ptrs
    tile.store %q, %x {vector_axis = 0 : i32, vector_width = 4 : i32} : !ptrs
    return
  }

  // CHECK-LABEL: @transposed_twice
  // CHECK: tile.permute
  func.func @transposed_twice(%base: !ptr) {
    %p = tile.splat %base : !ptrs
    %x = tile.load %p {vector_axis = 1 : i32, vector_width = 4 : i32} : !ptrs
    %y = tile.permute %x [1, 0] : !float -> !float
    tile.store %p, %y {vector_axis = 0 : i32, vector_width = 4 : i32} : !ptrs
    return
  }

  // A result feeds the next dot, and a fetch joins in, without a conversion.
  // CHECK-LABEL: @dot_to_dot
  // CHECK: hw.async_dot {{.*}} -> tensor<64x64xf32, [[MMA:#tile.layout<lanes = .2, 4, 64, 128, 256., warps = .1024, 2048.>]]>
  // CHECK: hw.fetch {{.*}} [[MMA]]
  // CHECK: hw.async_dot {{.*}} : tensor<64x64xf16, [[MMA]]>
  func.func @dot_to_dot(%base: !tile.ptr<f16>) {
    %p = tile.splat %base : tensor<64x64x!tile.ptr<f16>>
    %x = tile.load %p {vector_axis = 1 : i32, vector_width = 8 : i32} : tensor<64x64x!tile.ptr<f16>>
    %b = hw.stage %x : !half -> !buffer
    %zero = arith.constant dense<0.0> : !float
    %first = hw.async_dot %b, %b, %zero : !buffer, !buffer -> !float
    %narrow = tile.cast %first : !float -> !half
    %again = hw.fetch %b : !buffer -> !half
    %a = arith.mulf %narrow, %again : !half
    %second = hw.async_dot %a, %b, %zero : !half, !buffer -> !float
    return
  }
}
