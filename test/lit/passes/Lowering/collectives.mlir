// RUN: tegula-opt %s --split-input-file --allocate-shared --lower-to-nvvm \
// RUN:   | FileCheck %s --implicit-check-not=nvvm.shfl --implicit-check-not=nvvm.barrier

#line = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [32, 64]>

// Partners add the same two values, so neither may fuse its own product. Without
// ragged registers nothing is selected.
// CHECK-LABEL: @sum_across_warps
// CHECK-SAME: hw.shared_bytes = 16
// CHECK-NOT: llvm.select
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK: llvm.fadd %{{[^ ]*}}, %{{[^ ]*}} : f32
// CHECK: nvvm.barrier
// CHECK: llvm.load {{.*}} -> vector<4xi32>
func.func @sum_across_warps(%p: !tile.ptr<f32>) {
  %ps = tile.splat %p : tensor<384x!tile.ptr<f32>, #line>
  %x = tile.load %ps : tensor<384x!tile.ptr<f32>, #line>
  %sum = tile.reduce %x axis 0 : tensor<384xf32, #line> -> f32 {
  ^bb0(%left: f32, %right: f32):
    %both = arith.addf %left, %right : f32
    tile.yield %both : f32
  }
  tile.store %p, %sum : !tile.ptr<f32>
  return
}

// -----

#line = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = []>

// CHECK-LABEL: @ragged_integer_maximum
// CHECK: %[[IDENTITY:.*]] = llvm.mlir.constant(-2147483648 : i32)
// CHECK: %[[REAL:.*]] = llvm.select %{{.*}}, %{{.*}}, %[[IDENTITY]]
// CHECK: nvvm.redux.sync max %[[REAL]]
func.func @ragged_integer_maximum(%p: !tile.ptr<i32>)
    attributes {tile.num_warps = 1 : i32} {
  %x = tile.range 0 : tensor<20xi32, #line>
  %most = tile.reduce %x axis 0 : tensor<20xi32, #line> -> i32 {
  ^bb0(%left: i32, %right: i32):
    %both = arith.maxsi %left, %right : i32
    tile.yield %both : i32
  }
  tile.store %p, %most : !tile.ptr<i32>
  return
}

// -----

#rows = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = []>
#copies = #tile.layout<lanes = [0, 0, 0, 0, 0], warps = []>

// Eight rows take 4 + 2 + 1 + 1 + 1 shuffles and 8 to return, and not 40.
// CHECK-LABEL: @lanes_split_rows
// CHECK-COUNT-9: nvvm.shfl.sync bfly
// CHECK-COUNT-8: nvvm.shfl.sync idx
func.func @lanes_split_rows(%p: !tile.ptr<f32>)
    attributes {tile.num_warps = 1 : i32} {
  %ps = tile.splat %p : tensor<8x32x!tile.ptr<f32>, #rows>
  %x = tile.load %ps {is_volatile} : tensor<8x32x!tile.ptr<f32>, #rows>
  %sums = tile.reduce %x axis 1 : tensor<8x32xf32, #rows> -> tensor<8xf32, #copies> {
  ^bb0(%left: f32, %right: f32):
    %both = arith.addf %left, %right : f32
    tile.yield %both : f32
  }
  %qs = tile.splat %p : tensor<8x!tile.ptr<f32>, #copies>
  tile.store %qs, %sums : tensor<8x!tile.ptr<f32>, #copies>
  return
}

// -----

#runs = #tile.layout<lanes = [4, 8, 16, 32, 64], warps = [128, 256]>

// A thread's four elements travel as one total.
// CHECK-LABEL: @scan
// CHECK-SAME: hw.shared_bytes = 16
// CHECK-COUNT-6: nvvm.shfl.sync up
// CHECK: nvvm.shfl.sync idx
// CHECK: nvvm.barrier
func.func @scan(%p: !tile.ptr<i32>) {
  %x = tile.range 0 : tensor<512xi32, #runs>
  %totals = tile.scan %x axis 0 : tensor<512xi32, #runs> -> tensor<512xi32, #runs> {
  ^bb0(%left: i32, %right: i32):
    %both = arith.addi %left, %right : i32
    tile.yield %both : i32
  }
  %ps = tile.splat %p : tensor<512x!tile.ptr<i32>, #runs>
  tile.store %ps, %totals : tensor<512x!tile.ptr<i32>, #runs>
  return
}

// -----

#line = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [0, 0]>

// CHECK-LABEL: @gather_within_warps
// CHECK-SAME: hw.shared_bytes = 0
// CHECK: nvvm.shfl.sync idx
func.func @gather_within_warps(%p: !tile.ptr<i32>) {
  %i = tile.range 0 : tensor<32xi32, #line>
  %y = tile.gather %i[%i] axis 0
      : tensor<32xi32, #line>, tensor<32xi32, #line> -> tensor<32xi32, #line>
  %ps = tile.splat %p : tensor<32x!tile.ptr<i32>, #line>
  tile.store %ps, %y : tensor<32x!tile.ptr<i32>, #line>
  return
}

// -----

// One thread takes the ticket, and the others read it from scratch.
// CHECK-LABEL: @ticket
// CHECK: %[[FIRST:.*]] = llvm.icmp "eq"
// CHECK: %[[OLD:.*]] = thread.atomic add acq_rel gpu {{.*}} if %[[FIRST]]
// CHECK: thread.store %{{.*}}[%[[OLD]]] if %[[FIRST]] : !llvm.ptr<3>
// CHECK: nvvm.barrier
// CHECK: llvm.load
func.func @ticket(%p: !tile.ptr<i32>, %out: !tile.ptr<i32>, %step: i32) {
  %old = tile.atomic_rmw add acq_rel gpu %p, %step : !tile.ptr<i32>
  tile.store %out, %old : !tile.ptr<i32>
  return
}

// -----

// CHECK-LABEL: @prefix_is_text
// CHECK: thread.print "pid (%u, %u, %u) idx () 5%%s\\0: 0x%08x\0A"
func.func @prefix_is_text(%x: f32) {
  tile.print "5%s\00"(%x) {hex, is_signed = array<i32: 0>} : f32
  return
}

// -----

#lanes = #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [0, 0]>

// CHECK-LABEL: @probe
// CHECK: thread.probe_value 0 at [](%{{.*}} : f32)
// CHECK: thread.probe_value 1 at [%{{.*}}]({{.*}} : i32, i32) {extents = array<i32: 40>, offsets = array<i32: 0, 32>}
// CHECK: thread.probe 7 threads 128
// CHECK-COUNT-2: thread.print "%d\0A"({{.*}} : i32) if
func.func @probe(%x: f32) {
  %i = tile.range 0 : tensor<40xi32, #lanes>
  tile.probe 7(%x, %i) : f32, tensor<40xi32, #lanes>
  tile.printf "%d\n"(%i) : tensor<40xi32, #lanes>
  return
}
