// RUN: tegula-opt %s -split-input-file -verify-diagnostics

llvm.func @f(%g: !llvm.ptr<1>) {
  // expected-error @+1 {{needs a power of two of values, up to 4}}
  %r:3 = thread.load %g -> i32, i32, i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>) {
  // expected-error @+1 {{needs values of one type}}
  %r:2 = thread.load %g -> i32, i16
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>) {
  // expected-error @+1 {{accesses more than 16 bytes}}
  %r:4 = thread.load %g -> i64, i64, i64, i64
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %w: i32) {
  // expected-error @+1 {{has fill values but no predicate}}
  %r = thread.load %g else(%w : i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %p: i1, %l: i64) {
  // expected-error @+1 {{needs a fill value of the same type for each result}}
  %r = thread.load %g if %p else(%l : i64) -> i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>) {
  // expected-error @+2 {{one of [ca, cg, cv]}}
  // expected-error @+1 {{failed to parse}}
  %r = thread.load %g {cache = #tile<load_cache wb>} -> i32
  llvm.return
}

// -----

llvm.func @f(%s: !llvm.ptr<3>, %w: i32) {
  // expected-error @+1 {{cannot have cache hints in shared memory}}
  thread.store %s[%w] {evict = #tile<eviction last>} : !llvm.ptr<3>, i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %w: i32, %l: i64) {
  // expected-error @+1 {{needs values of one type}}
  thread.store %g[%w, %l] : !llvm.ptr<1>, i32, i64
  llvm.return
}

// -----

llvm.func @f(%m: !llvm.ptr, %w: i32) {
  // expected-error @+1 {{must be global pointer or shared pointer}}
  thread.store %m[%w] : !llvm.ptr, i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %w: i32) {
  // expected-error @+1 {{needs a power of two of values, up to 1}}
  thread.atomic add relaxed gpu %g[%w, %w] : !llvm.ptr<1>, i32, i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %f: f32) {
  // expected-error @+1 {{takes floats for fadd, and integers for other kinds}}
  thread.atomic max relaxed gpu %g[%f] : !llvm.ptr<1>, f32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %w: i32) {
  // expected-error @+1 {{needs no results, or one of each value's type}}
  %r = thread.atomic add relaxed gpu %g[%w] : !llvm.ptr<1>, i32 -> i64
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %d: f64) {
  // expected-error @+1 {{has no vector form for f64}}
  thread.atomic fadd relaxed gpu %g[%d, %d] : !llvm.ptr<1>, f64, f64
  llvm.return
}

// -----

llvm.func @f(%s: !llvm.ptr<3>, %f: f32) {
  // expected-error @+1 {{has no vector form in shared memory}}
  thread.atomic fadd relaxed cta %s[%f, %f] : !llvm.ptr<3>, f32, f32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %w: i32) {
  // expected-error @+2 {{one of [cta, gpu, sys]}}
  // expected-error @+1 {{failed to parse}}
  %r = thread.atomic_cas relaxed warp %g, %w, %w : !llvm.ptr<1>, i32
  llvm.return
}

// -----

llvm.func @f(%g: !llvm.ptr<1>, %s: !llvm.ptr<3>) {
  // expected-error @+1 {{copies 4, 8 or 16 bytes}}
  thread.cp_async %s, %g, 2
  llvm.return
}

// -----

llvm.func @f(%s: !llvm.ptr<3>, %f: f32) {
  // expected-error @+1 {{has no instruction for fmax}}
  thread.atomic fmax relaxed gpu %s[%f] : !llvm.ptr<3>, f32
  llvm.return
}

// -----

llvm.func @f(%w: i32, %f: f32) {
  // expected-error @+1 {{needs 4 words of a, 2 of b, and 4 accumulators}}
  %r:4 = thread.mma f16[%w, %w], f16[%w, %w], [%f, %f, %f, %f] : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%w: i32, %f: f32) {
  // expected-error @+1 {{cannot multiply 'f16' by 'bf16'}}
  %r:4 = thread.mma f16[%w, %w, %w, %w], bf16[%w, %w], [%f, %f, %f, %f] : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{accumulates i8 in i32, and floats in f32}}
  %r:4 = thread.wgmma i8[%l : i64], i8[%l], [] : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%l: i64, %f: f32) {
  // expected-error @+1 {{needs an accumulator like each result}}
  %r:4 = thread.wgmma f16[%l : i64], f16[%l], [%f] : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%w: i32, %l: i64) {
  // expected-error @+1 {{needs one i64 descriptor or four i32 words for a}}
  %r:4 = thread.wgmma f16[%w : i32], f16[%l], [] : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{needs N to be a multiple of 8, up to 256}}
  %r:6 = thread.wgmma f16[%l : i64], f16[%l], [] : 6 x f32
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{needs N above 24 to be a multiple of 16 for i8}}
  %r:20 = thread.wgmma i8[%l : i64], i8[%l], [] : 20 x i32
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{can transpose only 16-bit elements}}
  %r:4 = thread.wgmma tf32[%l : i64], tf32[%l], [] {transpose_b} : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%w: i32, %l: i64) {
  // expected-error @+1 {{cannot transpose registers}}
  %r:4 = thread.wgmma f16[%w, %w, %w, %w : i32, i32, i32, i32], f16[%l], [] {transpose_a} : 4 x f32
  llvm.return
}

// -----

llvm.func @f(%f: f32) {
  // expected-error @+1 {{needs a result like each operand}}
  "thread.wgmma_fence"(%f) : (f32) -> ()
  llvm.return
}

// -----

llvm.func @f(%f: f32) {
  // expected-error @+1 {{needs a result like each operand}}
  %r = "thread.wgmma_wait"(%f) <{pending = 0 : i32}> : (f32) -> i32
  llvm.return
}

// -----

llvm.func @f(%f: f32) {
  // expected-error @+1 {{takes two operands for div, and one for other kinds}}
  %r = thread.approx div %f
  llvm.return
}

// -----

llvm.func @f(%f: f32) {
  // expected-error @+1 {{has no ftz form of tanh}}
  %r = thread.approx tanh %f {ftz}
  llvm.return
}

// -----

llvm.func @f(%f: f32, %h: f16) {
  // expected-error @+1 {{converts between one i16 and two floats of one type}}
  %r = thread.cvt_fp8 f8E5M2 %f, %h : (f32, f16) -> i16
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{prints at most 32 values}}
  thread.print ""(%w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w, %w : i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32)
  llvm.return
}

// -----

llvm.func @f() {
  // expected-error @+1 {{has more conversions than values}}
  thread.print "100%"
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{has more values than conversions}}
  thread.print "%%d"(%w : i32)
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{has a conversion that cannot print 'i64'}}
  thread.print "%s"(%l : i64)
  llvm.return
}

// -----

llvm.func @f(%l: i64) {
  // expected-error @+1 {{has a conversion that cannot print 'i64'}}
  thread.print "%d"(%l : i64)
  llvm.return
}

// -----

llvm.func @f(%w: i32, %l: i64) {
  // expected-error @+1 {{needs elements of one type}}
  thread.probe_value 0 at [](%w, %l : i32, i64) {extents = array<i32>, offsets = array<i32>}
  llvm.return
}

// -----

llvm.func @f(%w: i32, %l: i64) {
  // expected-error @+1 {{needs a coordinate for each extent}}
  thread.probe_value 0 at [%w](%l : i64) {extents = array<i32: 4>, offsets = array<i32>}
  llvm.return
}

// -----

llvm.func @f(%w: i32, %l: i64) {
  // expected-error @+1 {{extents must be positive}}
  thread.probe_value 0 at [%w](%l : i64) {extents = array<i32: -4>, offsets = array<i32: 0>}
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{has 1 constraints for 1 results and 1 inputs}}
  %r = thread.user_asm "", "=r"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{must begin with '=', but '+r' does not}}
  %r = thread.user_asm "", "+r,r"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{unsupported constraint 'm'}}
  %r = thread.user_asm "", "=r,m"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{unsupported constraint '0'}}
  %r = thread.user_asm "", "=r,0,0"(%w, %w) : (i32, i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{names a register of 16 bits, which cannot hold 'i32'}}
  %r = thread.user_asm "", "=r,h"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{mentions $2 but has 2 operands}}
  %r = thread.user_asm "mov.b32 $0, $2;", "=r,r"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{'$' must begin an operand's number}}
  %r = thread.user_asm "mov.b32 $0, ${1:x};", "=r,r"(%w) : (i32) -> i32
  llvm.return
}

// -----

llvm.func @f(%w: i32) {
  // expected-error @+1 {{contains a zero byte}}
  %r = thread.user_asm "\00", "=r,r"(%w) : (i32) -> i32
  llvm.return
}
