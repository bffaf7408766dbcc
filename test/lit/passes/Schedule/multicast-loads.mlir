// RUN: tegula-opt %s --multicast-loads | FileCheck %s --implicit-check-not=hw.multicast \
// RUN:   --implicit-check-not=hw.cluster_size

!acc = tensor<64x64xf32>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
#tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>

// Only a dot's operand is shared. The acquire moves behind the coordinates that its message holds.
// Each of the two slots gets a warp, with mailboxes of its own.
// CHECK-LABEL: @operand
// CHECK-SAME: hw.cluster_size = 2 : i32, hw.shared_bytes = 33344
// CHECK: hw.producer attributes {hw.issuers = 2 : i32, hw.shared_offset = 32800
// CHECK-NEXT: arith.addi
// CHECK-NEXT: hw.ring_acquire
// CHECK-NEXT: hw.bulk_load {{.*}}#0 {tensor
// CHECK-NEXT: hw.bulk_load {{.*}}#1 {hw.multicast
func.func @operand(%n: i32, %c: !acc) attributes {tile.multicast = true, hw.shared_bytes = 32800} {
  %ring = hw.ring 2 x [!buffer, !buffer] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    %slot:2 = hw.ring_acquire %ring -> !buffer, !buffer
    hw.bulk_load [%n, %n] to %slot#0 {tensor = #tensor} : !buffer
    %row = arith.addi %n, %n : i32
    hw.bulk_load [%row, %n] to %slot#1 {tensor = #tensor} : !buffer
    hw.ring_commit %ring
  }
  %full:2 = hw.ring_wait %ring -> !buffer, !buffer
  %a = hw.fetch %full#0 : !buffer -> tensor<64x64xf16>
  %0 = hw.async_dot %a, %full#1, %c : tensor<64x64xf16>, !buffer -> !acc
  hw.ring_release %ring
  return
}

// The loop may wait for the neighbour, whose producer would be waiting for this slot.
// CHECK-LABEL: @may_wait
func.func @may_wait(%n: i32, %c: !acc, %more: i1) attributes {tile.multicast = true} {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    %slot = hw.ring_acquire %ring -> !buffer
    hw.bulk_load [%n, %n] to %slot {tensor = #tensor} : !buffer
    hw.ring_commit %ring
  }
  %full = hw.ring_wait %ring -> !buffer
  %0 = hw.async_dot %full, %full, %c : !buffer, !buffer -> !acc
  scf.while : () -> () {
    scf.condition(%more)
  } do {
    scf.yield
  }
  hw.ring_release %ring
  return
}

// CHECK-LABEL: @no_room
func.func @no_room(%n: i32, %c: !acc) attributes {tile.multicast = true, hw.shared_bytes = 232400} {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  hw.producer attributes {tile.num_warps = 1 : i32} {
    %slot = hw.ring_acquire %ring -> !buffer
    hw.bulk_load [%n, %n] to %slot {tensor = #tensor} : !buffer
    hw.ring_commit %ring
  }
  %full = hw.ring_wait %ring -> !buffer
  %0 = hw.async_dot %full, %full, %c : !buffer, !buffer -> !acc
  hw.ring_release %ring
  return
}
