// Each instruction survives printing, becomes the PTX it stands for, and is
// accepted by ptxas.

// RUN: tegula-opt %s | tegula-opt --lower-instructions \
// RUN:   | mlir-opt --convert-nvvm-to-llvm | mlir-translate --mlir-to-llvmir \
// RUN:   | llc -mtriple=nvptx64-nvidia-cuda -mcpu=sm_90a -mattr=+ptx84 -o %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: ptxas -arch=sm_90a %t.ptx -o %t.cubin

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

// CHECK-LABEL: .entry loads_and_stores
llvm.func @loads_and_stores(%g: !global, %s: !shared, %p: i1, %b: i8, %l: i64)
    attributes {nvvm.kernel} {
  // CHECK: createpolicy.fractional.L2::evict_
  // CHECK: ld.global.v4.b32
  // CHECK: st.shared.v4.b32
  %plain:4 = thread.load %g -> i32, i32, i32, i32
  thread.store %s[%plain#3, %plain#2, %plain#1, %plain#0] : !shared, i32, i32, i32, i32

  // CHECK: @%p{{[0-9]+}} ld.global.cg.v2.b8 {%rs{{[0-9]+}}, %rs{{[0-9]+}}}, [%rd{{[0-9]+}}+-12];
  // CHECK: @%p{{[0-9]+}} st.shared.v2.b8 [%r{{[0-9]+}}],
  %before = llvm.getelementptr %g[-3] : (!global) -> !global, f32
  %bytes:2 = thread.load %before if %p else(%b, %b : i8, i8) {cache = #tile<load_cache cg>} -> i8, i8
  thread.store %s[%bytes#0, %bytes#1] if %p : !shared, i8, i8

  // CHECK: ld.global.L1::evict_last.L2::cache_hint.v2.b64
  // CHECK: st.global.cs.L2::cache_hint.v2.b64
  // CHECK: st.global.L1::evict_last.L2::cache_hint.b64
  %long:2 = thread.load %g if %p {evict = #tile<eviction last>} -> i64, i64
  thread.store %g[%long#0, %l] {cache = #tile<store_cache cs>, evict = #tile<eviction first>} : !global, i64, i64
  thread.store %g[%long#1] {evict = #tile<eviction last>} : !global, i64

  // CHECK: ld.global.cv.L2::cache_hint.b16
  // CHECK: ld.acquire.sys.global.b16
  %uncached = thread.load %g {cache = #tile<load_cache cv>, evict = #tile<eviction first>} -> i16
  %volatile = thread.load %g {is_volatile, cache = #tile<load_cache ca>} -> i16
  llvm.return
}

// CHECK-LABEL: .entry atomics
llvm.func @atomics(%g: !global, %s: !shared, %p: i1, %n: i16, %w: i32, %l: i64,
                   %h: f16, %b: bf16, %f: f32, %d: f64) attributes {nvvm.kernel} {
  // CHECK: @%p{{[0-9]+}} atom.relaxed.gpu.global.add.u32
  // CHECK: red.release.cta.shared.max.s32
  %old = thread.atomic add relaxed gpu %g[%w] if %p : !global, i32 -> i32
  thread.atomic max release cta %s[%old] : !shared, i32
  // CHECK: atom.acq_rel.sys.global.min.u64
  // CHECK: atom.relaxed.gpu.global.exch.b64
  // CHECK: red.relaxed.gpu.global.xor.b32
  thread.atomic umin acq_rel sys %g[%l] : !global, i64
  thread.atomic xchg relaxed gpu %g[%l] : !global, i64
  thread.atomic xor relaxed gpu %g[%w] : !global, i32
  // CHECK: atom.acquire.gpu.global.add.noftz.f16x2
  // CHECK: red.relaxed.gpu.global.add.noftz.f16
  // CHECK: red.relaxed.gpu.global.add.noftz.v4.bf16
  // CHECK: atom.acq_rel.gpu.global.add.v2.f32
  // CHECK: red.relaxed.gpu.global.add.f64
  %pair:2 = thread.atomic fadd acquire gpu %g[%h, %h] if %p : !global, f16, f16 -> f16, f16
  thread.atomic fadd relaxed gpu %g[%pair#1] : !global, f16
  thread.atomic fadd relaxed gpu %g[%b, %b, %b, %b] : !global, bf16, bf16, bf16, bf16
  thread.atomic fadd acq_rel gpu %g[%f, %f] if %p : !global, f32, f32
  thread.atomic fadd relaxed gpu %g[%d] : !global, f64
  // CHECK: atom.acq_rel.gpu.global.cas.b16
  %seen = thread.atomic_cas acq_rel gpu %g, %n, %n if %p : !global, i16
  llvm.return
}

// CHECK-LABEL: .entry copies
llvm.func @copies(%g: !global, %s: !shared, %map: !llvm.ptr, %p: i1, %w: i32)
    attributes {nvvm.kernel} {
  // CHECK: cp.async.cg.shared.global [{{.*}}], [{{.*}}], 16, %r{{[0-9]+}};
  // CHECK: cp.async.ca.shared.global [{{.*}}], [{{.*}}], 4;
  // CHECK: cp.async.mbarrier.arrive.noinc.shared.b64
  thread.cp_async %s, %g, 16 reading %w if %p
  thread.cp_async %s, %g, 4
  nvvm.cp.async.mbarrier.arrive %s {noinc = true} : !shared
  // CHECK: bar.arrive
  nvvm.barrier.arrive id = %w number_of_threads = %w
  // CHECK: mbarrier.init.shared.b64 [{{.*}}], 3;
  // CHECK: mbarrier.arrive.shared.b64
  // CHECK: mbarrier.arrive.expect_tx.shared.b64
  // CHECK-COUNT-2: mbarrier.try_wait.parity.shared.b64
  %three = llvm.mlir.constant(3 : i32) : i32
  nvvm.mbarrier.init %s, %three, predicate = %p : !shared, i32, i1
  thread.mbarrier_arrive %s
  nvvm.mbarrier.arrive.expect_tx %s, %w, predicate = %p : !shared, i32, i1
  thread.mbarrier_wait %s, %w
  thread.mbarrier_wait %s, %w if %p
  // CHECK: mapa.shared::cluster.u32 signal
  // CHECK-NEXT: @{{.*}} mbarrier.arrive.expect_tx.shared::cluster.b64 _, [signal], 16;
  // CHECK: st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [place], {{.*}}, [signal];
  thread.remote_arrive %s in %w expecting 16 if %p
  thread.remote_store %s[%w] in %w signalling %s
  // CHECK: cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
  // CHECK: cp.async.bulk.tensor.3d.global.shared::cta.tile.bulk_group
  nvvm.cp.async.bulk.tensor.shared.cluster.global %s, %map, %s, box[%w] predicate = %p : !shared, !llvm.ptr
  nvvm.cp.async.bulk.tensor.global.shared.cta %map, %s, box[%w, %w, %w] : !llvm.ptr, !shared
  llvm.return
}

// CHECK-LABEL: .entry mma
llvm.func @mma(%w: i32, %f: f32) attributes {nvvm.kernel} {
  // CHECK: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
  // CHECK: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
  // CHECK: mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32
  // CHECK: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
  %a:4 = thread.mma bf16[%w, %w, %w, %w], bf16[%w, %w], [%f, %f, %f, %f] : 4 x f32
  %b:4 = thread.mma tf32[%w, %w, %w, %w], tf32[%w, %w], [%f, %f, %f, %f] : 4 x f32
  %c:4 = thread.mma f8E4M3FN[%w, %w, %w, %w], f8E5M2[%w, %w], [%f, %f, %f, %f] : 4 x f32
  %d:4 = thread.mma i8[%w, %w, %w, %w], i8[%w, %w], [%w, %w, %w, %w] : 4 x i32
  llvm.return
}

// CHECK-LABEL: .entry wgmma
llvm.func @wgmma(%l: i64, %w: i32, %f: f32) attributes {nvvm.kernel} {
  // CHECK: wgmma.fence.sync.aligned;
  %in:2 = thread.wgmma_fence[%w, %f] : i32, f32
  // CHECK: wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{.*}}, 0, 1, 1, 1, 0;
  // CHECK: wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {{.*}}}, %rd{{[0-9]+}}, 1, 1, 1, 1;
  %a:4 = thread.wgmma f16[%l : i64], f16[%l], [] {transpose_a} : 4 x f32
  %b:4 = thread.wgmma bf16[%in#0, %w, %w, %w : i32, i32, i32, i32], bf16[%l],
                  [%a#0, %a#1, %a#2, %a#3] {transpose_b} : 4 x f32
  // CHECK: wgmma.mma_async.sync.aligned.m64n256k8.f32.tf32.tf32 {{.*}}, 0, 1, 1;
  // CHECK: wgmma.mma_async.sync.aligned.m64n16k32.f32.e5m2.e4m3 {{.*}}, 0, 1, 1;
  // CHECK: wgmma.mma_async.sync.aligned.m64n24k32.s32.s8.s8 {{.*}}, 0;
  %c:128 = thread.wgmma f32[%l : i64], f32[%l], [] : 128 x f32
  %d:8 = thread.wgmma f8E5M2[%l : i64], f8E4M3FN[%l], [] : 8 x f32
  %e:12 = thread.wgmma i8[%l : i64], i8[%l], [] : 12 x i32
  nvvm.wgmma.commit.group.sync.aligned
  // CHECK: wgmma.wait_group.sync.aligned 1;
  // CHECK: wgmma.wait_group.sync.aligned 0;
  thread.wgmma_wait pending 1 []
  %out:2 = thread.wgmma_wait pending 0 [%b#0, %e#0] : f32, i32
  llvm.return
}

// CHECK-LABEL: .entry arithmetic
llvm.func @arithmetic(%g: !global, %s: !shared, %x: f32) attributes {nvvm.kernel} {
  // CHECK: ex2.approx.f32
  // CHECK: ex2.approx.ftz.f32
  // CHECK: lg2.approx.f32
  // CHECK: rcp.approx.f32
  // CHECK: rcp.approx.ftz.f32
  // CHECK: rsqrt.approx.ftz.f32
  // CHECK: sqrt.approx.f32
  // CHECK: tanh.approx.f32
  // CHECK: div.full.f32
  // CHECK: cvt.rn.satfinite.e4m3x2.f32
  // CHECK: cvt.rn.f16x2.e4m3x2
  // CHECK: cvt.rn.satfinite.e5m2x2.f16x2
  %0 = thread.approx ex2 %x
  %1 = thread.approx ex2 %0 {ftz}
  %2 = thread.approx lg2 %1
  %3 = thread.approx rcp %2
  %4 = thread.approx rcp %3 {ftz}
  %5 = thread.approx rsqrt %4 {ftz}
  %6 = thread.approx sqrt %5
  %7 = thread.approx tanh %6
  %8 = thread.approx div %7, %x
  %9 = thread.cvt_fp8 f8E4M3FN %8, %x : (f32, f32) -> i16
  %10:2 = thread.cvt_fp8 f8E4M3FN %9 : (i16) -> (f16, f16)
  %11 = thread.cvt_fp8 f8E5M2 %10#0, %10#1 : (f16, f16) -> i16
  thread.store %g[%11] : !global, i16
  // CHECK: cvt.rzi.u32.f32
  %12 = thread.cvt_int %x {is_unsigned}
  thread.store %s[%12] : !shared, i32
  // CHECK-NOT: lg2
  %unused = thread.approx lg2 %x {ftz}
  llvm.return
}

// CHECK-LABEL: .entry user_assembly
llvm.func @user_assembly(%g: !global, %b: i8, %h: f16, %v: vector<4xi8>, %f: f32)
    attributes {nvvm.kernel} {
  // CHECK: add.u32 [[SUM:%r[0-9]+]], %r{{[0-9]+}}, %r{{[0-9]+}}; // costs $5
  %sum = thread.user_asm "add.u32 $0, $1, ${2}; // costs $$5", "=r,r,r"(%b, %v) {pure}
      : (i8, vector<4xi8>) -> i8
  // CHECK: st.global.b16
  // CHECK: neg.f32
  %out:2 = thread.user_asm "st.global.b16 [$2], $3; mov.b16 $0, $3; neg.f32 $1, $1;",
      "=&h,=f,l,h,1,~{memory}"(%g, %h, %f) : (!global, f16, f32) -> (bf16, f32)
  thread.store %g[%sum] : !global, i8
  llvm.return
}

// CHECK-LABEL: .entry debugging
llvm.func @debugging(%g: !global, %p: i1, %w: i32, %f: f32) attributes {nvvm.kernel} {
  // CHECK-NOT: never shown
  // CHECK: cvt.f64.f32
  // CHECK: vprintf
  // CHECK: __assertfail
  thread.expect %p at %g, "never shown"
  thread.print "\22; trap; 100%% %d %.3f %p\0A"(%w, %f, %g : i32, f32, !global) if %p
  thread.assert_fail "50% $0" if %p loc("kernel.py":12:3)
  llvm.return
}
