// RUN: tegula-opt %s --allocate-shared | FileCheck %s

!half = tensor<64x64xf16, #tile.layout<lanes = [8, 16, 32, 64, 128], warps = [256, 512]>>
!fragments = tensor<64x64xf16, #tile.layout<lanes = [2, 4, 64, 128, 256], warps = [1024, 2048]>>
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>

module attributes {tile.target = "sm_90a"} {
  // The view keeps the first buffer alive beside the second. The third takes its place.
  // CHECK-LABEL: @lives
  // CHECK-SAME: hw.shared_bytes = 16384
  // CHECK: hw.stage {{.*}} hw.shared_offset = 0
  // CHECK: hw.stage {{.*}} hw.shared_offset = 8192
  // CHECK: hw.stage {{.*}} hw.shared_offset = 0
  func.func @lives(%x: !half) {
    %first = hw.stage %x : !half -> !buffer
    %view = hw.view %first : !buffer -> !buffer
    %second = hw.stage %x : !half -> !buffer
    %0 = hw.fetch %view : !buffer -> !half
    %third = hw.stage %x : !half -> !buffer
    return
  }

  // The next trip reads the outer buffer again.
  // CHECK-LABEL: @loop
  // CHECK-SAME: hw.shared_bytes = 16384
  func.func @loop(%x: !half, %n: i32) {
    %outer = hw.stage %x : !half -> !buffer
    scf.for %i = %n to %n step %n : i32 {
      %0 = hw.fetch %outer : !buffer -> !half
      %inner = hw.stage %x : !half -> !buffer
    }
    return
  }

  // Scratch takes the place of a dead ring, but never of its mbarriers.
  // CHECK-LABEL: @ring_and_scratch
  // CHECK-SAME: hw.shared_bytes = 49200
  // CHECK: hw.ring {{.*}} {hw.shared_bytes = 49152 : i64, hw.shared_offset = 0 : i64, hw.signal_offset = 49152
  // CHECK: tile.convert_layout {{.*}} hw.shared_offset = 0
  func.func @ring_and_scratch(%x: !half) {
    %ring = hw.ring 3 x [!buffer, !buffer] {signalled}
    hw.ring_release %ring
    %0 = tile.convert_layout %x : !half -> !fragments
    return
  }

  // CHECK-LABEL: @producer_runs_beside_everything
  // CHECK-SAME: hw.shared_bytes = 16400
  func.func @producer_runs_beside_everything(%x: !half) {
    %ring = hw.ring 1 x [!buffer] {signalled}
    hw.producer attributes {tile.num_warps = 4 : i32} {
      hw.ring_commit %ring
    }
    %later = hw.stage %x : !half -> !buffer
    return
  }

  // CHECK-LABEL: @roomy_store_buffer
  // CHECK: hw.store_buffer {chunk_bytes = 2048 : i32, {{.*}} slots = 4 : i32, warps_per_set = 1 : i32}
  func.func @roomy_store_buffer(%base: !tile.ptr<f16>, %x: !fragments, %i: i32) {
    %store_buffer = hw.store_buffer
    hw.bulk_store %x to %base[%i, %i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !fragments
    return
  }

  // A third slot would leave room for one block instead of two.
  // CHECK-LABEL: @tight_store_buffer
  // CHECK: hw.store_buffer {{.*}} slots = 2 : i32
  func.func @tight_store_buffer(%base: !tile.ptr<f16>, %x: !fragments, %i: i32) {
    %ring = hw.ring 12 x [!buffer]
    %store_buffer = hw.store_buffer
    hw.bulk_store %x to %base[%i, %i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !fragments
    hw.ring_release %ring
    return
  }
}
