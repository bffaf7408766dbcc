// RUN: tegula-opt %s --split-input-file --lower-to-nvvm | FileCheck %s

// A divisor is never zero or minus one, and a constant needs no test.
// CHECK-LABEL: @divide
// CHECK-SAME: %[[X:[^:]*]]: i32{{[^%]*}}, %[[Y:[^:]*]]: i32
// CHECK: %[[BAD:.*]] = llvm.icmp "ule"
// CHECK: %[[SAFE:.*]] = llvm.select %[[BAD]], %{{.*}}, %[[Y]]
// CHECK: %[[REST:.*]] = llvm.srem %[[X]], %[[SAFE]]
// CHECK-NEXT: llvm.sdiv %[[REST]]
// CHECK-NOT: llvm.select
func.func @divide(%x: i32, %y: i32, %out: !tile.ptr<i32>) {
  %three = arith.constant 3 : i32
  %rest = arith.remsi %x, %y : i32
  %third = arith.divsi %rest, %three : i32
  tile.store %out, %third : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: @approximate_only_on_request
// CHECK: thread.approx ex2
// CHECK: llvm.call @__nv_expf
// CHECK: thread.approx div
// CHECK: llvm.fdiv
// CHECK: llvm.call @__nv_fmodf
func.func @approximate_only_on_request(%x: f32, %out: !tile.ptr<f32>) {
  %a = math.exp %x fastmath<afn> : f32
  %b = math.exp %a : f32
  %c = arith.divf %b, %x fastmath<afn> : f32
  %d = arith.divf %c, %x : f32
  %e = arith.remf %d, %x : f32
  tile.store %out, %e : !tile.ptr<f32>
  return
}

// -----

#four = #tile.layout<lanes = [4, 8, 16, 32, 64], warps = []>

// CHECK-LABEL: @shared_divisor
// CHECK: thread.approx rcp
// CHECK-NOT: thread.approx
func.func @shared_divisor(%y: f32, %p: !tile.ptr<f32>)
    attributes {tile.num_warps = 1 : i32} {
  %ps = tile.splat %p : tensor<128x!tile.ptr<f32>, #four>
  %x = tile.load %ps : tensor<128x!tile.ptr<f32>, #four>
  %ys = tile.splat %y : tensor<128xf32, #four>
  %q = arith.divf %x, %ys fastmath<afn> : tensor<128xf32, #four>
  tile.store %ps, %q : tensor<128x!tile.ptr<f32>, #four>
  return
}

// -----

#two = #tile.layout<lanes = [2, 4, 8, 16, 32], warps = []>

// The loaded word is added and stored whole, and widened by a shift and a mask.
// CHECK-LABEL: @pairs
// CHECK: %[[WORD:.*]] = thread.load
// CHECK: %[[PAIR:.*]] = llvm.bitcast %[[WORD]] : i32 to vector<2xbf16>
// CHECK: %[[SUM:.*]] = llvm.fadd %[[PAIR]], %[[PAIR]] {fastmathFlags = #llvm.fastmath<contract>}
// CHECK: %[[PACKED:.*]] = llvm.bitcast %[[SUM]] : vector<2xbf16> to i32
// CHECK: thread.store %{{.*}}[%[[PACKED]]]
// CHECK: llvm.shl %[[WORD]]
// CHECK: llvm.and %[[WORD]]
// CHECK: thread.cvt_fp8 f8E4M3FN
// CHECK-NOT: thread.cvt_fp8
func.func @pairs(%p: !tile.ptr<bf16>, %q: !tile.ptr<f8E4M3FN>)
    attributes {tile.num_warps = 1 : i32} {
  %i = tile.range 0 : tensor<64xi32, #two>
  %base = tile.splat %p : tensor<64x!tile.ptr<bf16>, #two>
  %ps = tile.addptr %base, %i : tensor<64x!tile.ptr<bf16>, #two>, tensor<64xi32, #two>
  %x = tile.load %ps {vector_axis = 0 : i32, vector_width = 2 : i32}
      : tensor<64x!tile.ptr<bf16>, #two>
  %sum = arith.addf %x, %x : tensor<64xbf16, #two>
  tile.store %ps, %sum {vector_axis = 0 : i32, vector_width = 2 : i32}
      : tensor<64x!tile.ptr<bf16>, #two>
  %bytes = tile.cast %x : tensor<64xbf16, #two> -> tensor<64xf8E4M3FN, #two>
  %qs = tile.splat %q : tensor<64x!tile.ptr<f8E4M3FN>, #two>
  tile.store %qs, %bytes : tensor<64x!tile.ptr<f8E4M3FN>, #two>
  return
}

// -----

// CHECK-LABEL: @software_fp8_without_fusion
// CHECK: llvm.fmul %{{[^ ]*}}, %{{[^ ]*}} : f32
// CHECK-NOT: thread.cvt_fp8
module attributes {tile.target = "sm_80"} {
  func.func @software_fp8_without_fusion(%x: f32, %out: !tile.ptr<f8E5M2>)
      attributes {tile.no_fp_fusion} {
    %square = arith.mulf %x, %x : f32
    %byte = tile.cast %square : f32 -> f8E5M2
    tile.store %out, %byte : !tile.ptr<f8E5M2>
    return
  }
}
