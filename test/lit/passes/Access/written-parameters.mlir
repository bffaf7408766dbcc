// RUN: tegula-opt %s --plan-accesses | FileCheck %s

!ptr = !tile.ptr<i64>

// CHECK-LABEL: @direct
// CHECK-SAME: (%arg0: !tile.ptr<i64>, %arg1: !tile.ptr<i64> {tile.written}, %arg2: !tile.ptr<i64> {tile.written})
func.func @direct(%indices: !ptr, %out: !ptr, %counter: !ptr) {
  %i = tile.load %indices {is_volatile} : !ptr
  %p = tile.addptr %out, %i : !ptr, i64
  tile.store %p, %i : !ptr
  %old = tile.atomic_rmw add relaxed gpu %counter, %i : !ptr
  return
}

// CHECK-LABEL: @control_flow
// CHECK-SAME: (%arg0: !tile.ptr<i64> {tile.written}, %arg1: !tile.ptr<i64> {tile.written}, %arg2: !tile.ptr<i64> {tile.written}, %arg3: !tile.ptr<i64>,
func.func @control_flow(%a: !ptr, %b: !ptr, %c: !ptr, %read: !ptr, %flag: i1, %n: i64) {
  %either = arith.select %flag, %b, %c : !ptr
  %r:3 = scf.for %i = %n to %n step %n iter_args(%front = %a, %back = %either, %source = %read) -> (!ptr, !ptr, !ptr) : i64 {
    %x = tile.load %source : !ptr
    tile.store %front, %x : !ptr
    %next = scf.while (%p = %back) : (!ptr) -> !ptr {
      scf.condition(%flag) %p : !ptr
    } do {
    ^bb0(%p: !ptr):
      %moved = tile.addptr %p, %i : !ptr, i64
      scf.yield %moved : !ptr
    }
    scf.yield %next, %front, %source : !ptr, !ptr, !ptr
  }
  return
}

// CHECK-LABEL: @through_integers
// CHECK-SAME: (%arg0: !tile.ptr<i64> {tile.written}, %arg1: !tile.ptr<i64>)
func.func @through_integers(%out: !ptr, %offsets: !ptr) {
  %mask = arith.constant -16 : i64
  %offset = tile.load %offsets : !ptr
  %address = tile.ptr_to_int %out : !ptr -> i64
  %moved = arith.addi %offset, %address : i64
  %aligned = arith.andi %moved, %mask : i64
  %p = tile.int_to_ptr %aligned : i64 -> !ptr
  tile.store %p, %offset : !ptr
  return
}

// CHECK-LABEL: @address_from_memory
// CHECK-SAME: (%arg0: !tile.ptr<i64> {tile.written}, %arg1: !tile.ptr<i64> {tile.written}, %arg2: i1)
func.func @address_from_memory(%a: !ptr, %table: !ptr, %flag: i1) {
  %loaded = tile.load %table : !ptr
  %known = tile.ptr_to_int %a : !ptr -> i64
  %address = arith.select %flag, %known, %loaded : i64
  %p = tile.int_to_ptr %address : i64 -> !ptr
  tile.store %p, %loaded : !ptr
  return
}

// CHECK-LABEL: @assembly
// CHECK-SAME: (%arg0: !tile.ptr<i64> {tile.written}, %arg1: !tile.ptr<i64>)
func.func @assembly(%a: !ptr, %b: !ptr) {
  tile.inline_asm "st.global.u64 [$0], 0;", "l"(%a) {pack = 1 : i32} : (!ptr) -> ()
  %0 = tile.inline_asm "mov.u64 $0, $1;", "=l,l"(%b) {pack = 1 : i32, pure} : (!ptr) -> i64
  return
}
