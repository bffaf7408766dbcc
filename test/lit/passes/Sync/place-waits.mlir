// RUN: tegula-opt %s --place-waits | FileCheck %s --implicit-check-not=hw.dot_wait

!half = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!buffer = !hw.buffer<!half, order = [1, 0], swizzle = 128>

// CHECK-LABEL: @younger_dots_run_on
// CHECK: %[[B:.*]] = hw.stage
// CHECK-NEXT: %[[FIRST:.*]] = hw.async_dot
// CHECK-NEXT: %[[SECOND:.*]] = hw.async_dot
// CHECK-NEXT: %[[READY:.*]] = hw.dot_wait pending 1{{ ?}}(%[[FIRST]] : {{.*}}) reading %[[B]]
// CHECK-NEXT: math.exp %[[READY]]
// CHECK-NEXT: hw.dot_wait pending 0{{ ?}}(%[[SECOND]] :
func.func @younger_dots_run_on(%x: !half, %c: !acc) {
  %b = hw.stage %x : !half -> !buffer
  %0 = hw.async_dot %b, %b, %c : !buffer, !buffer -> !acc
  %1 = hw.async_dot %x, %b, %c : !half, !buffer -> !acc
  %2 = math.exp %0 : !acc
  %3 = arith.addf %1, %2 : !acc
  return
}

// CHECK-LABEL: @chains_need_one_wait
// CHECK: hw.async_dot
// CHECK-NEXT: hw.async_dot
// CHECK-NEXT: hw.dot_wait pending 0
// CHECK-NEXT: return
func.func @chains_need_one_wait(%x: !half, %c: !acc) {
  %b = hw.stage %x : !half -> !buffer
  %0 = hw.async_dot %b, %b, %c : !buffer, !buffer -> !acc
  %1 = hw.async_dot %b, %b, %0 : !buffer, !buffer -> !acc
  return
}

// CHECK-LABEL: @release_follows_the_wait
// CHECK: hw.async_dot
// CHECK-NEXT: math.exp
// CHECK-NEXT: hw.dot_wait pending 0
// CHECK-NEXT: hw.ring_release
// CHECK-NEXT: arith.addf
func.func @release_follows_the_wait(%c: !acc) {
  %ring = hw.ring 2 x [!buffer]
  %b = hw.ring_wait %ring -> !buffer
  %0 = hw.async_dot %b, %b, %c : !buffer, !buffer -> !acc
  hw.ring_release %ring
  %1 = math.exp %c : !acc
  %2 = arith.addf %0, %1 : !acc
  return
}

// CHECK-LABEL: @in_flight_around_the_loop
// CHECK: %[[LOOP:.*]] = scf.for
// CHECK: %[[NEXT:.*]] = hw.async_dot
// CHECK-NEXT: hw.dot_wait pending 1{{$}}
// CHECK-NEXT: hw.ring_release
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK: hw.dot_wait pending 0{{ ?}}(%[[LOOP]] :
func.func @in_flight_around_the_loop(%c: !acc, %n: i32, %later: i1) {
  %ring = hw.ring 3 x [!buffer]
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !acc : i32 {
    %b = hw.ring_wait %ring -> !buffer
    %next = hw.async_dot %b, %b, %sum : !buffer, !buffer -> !acc
    hw.ring_release %ring if %later {lagging}
    scf.yield %next : !acc
  }
  %1 = math.exp %0 : !acc
  return
}

// The next trip overwrites the buffer that the dot reads.
// CHECK-LABEL: @operand_staged_in_the_loop
// CHECK: %[[READY:.*]] = hw.dot_wait pending 0
// CHECK-NEXT: scf.yield %[[READY]]
func.func @operand_staged_in_the_loop(%x: !half, %c: !acc, %n: i32) {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !acc : i32 {
    %b = hw.stage %x : !half -> !buffer
    %next = hw.async_dot %b, %b, %sum : !buffer, !buffer -> !acc
    scf.yield %next : !acc
  }
  return
}

// CHECK-LABEL: @branches
// CHECK: hw.async_dot
// CHECK-NEXT: scf.if
// CHECK: hw.dot_wait pending 0
// CHECK-NEXT: scf.if
func.func @branches(%x: !half, %c: !acc, %taken: i1) {
  %b = hw.stage %x : !half -> !buffer
  %0 = hw.async_dot %b, %b, %c : !buffer, !buffer -> !acc
  scf.if %taken {
    %unrelated = math.exp %c : !acc
  }
  scf.if %taken {
    %dependent = math.exp %0 : !acc
  }
  return
}
