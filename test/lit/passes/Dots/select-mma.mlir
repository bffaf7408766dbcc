// RUN: tegula-opt %s -split-input-file -verify-diagnostics --select-mma | FileCheck %s

!half = tensor<64x64xf16>
!byte = tensor<64x64xf8E4M3FN>
!float = tensor<64x64xf32>
!double = tensor<64x64xf64>

module attributes {tile.target = "sm_90a"} {
  // CHECK-LABEL: @types
  func.func @types(%h: !half, %b: !byte, %f: !float, %d: !double) {
    // CHECK-NEXT: engine = #tile<engine wgmma>
    // expected-remark @+1 {{dot uses wgmma}}
    %0 = tile.dot %h, %h, %f : !half, !half -> !float
    // CHECK-NEXT: engine = #tile<engine wgmma>
    // expected-remark @+1 {{dot uses wgmma}}
    %1 = tile.dot %b, %b, %f : !byte, !byte -> !float
    // CHECK-NEXT: engine = #tile<engine wgmma>
    // expected-remark @+1 {{dot uses wgmma}}
    %2 = tile.dot %f, %f, %f {tf32} : !float, !float -> !float
    // CHECK-NEXT: engine = #tile<engine fma>
    // expected-remark @+1 {{FMA: tensor cores lack the precision}}
    %3 = tile.dot %f, %f, %f : !float, !float -> !float
    // CHECK-NEXT: engine = #tile<engine mma>
    // expected-remark @+1 {{mma.sync: wgmma has no fp64}}
    %4 = tile.dot %d, %d, %d : !double, !double -> !double
    return
  }

  // CHECK-LABEL: @shapes
  // CHECK-COUNT-2: engine = #tile<engine mma>
  func.func @shapes(%a: tensor<48x48xf16>, %c: tensor<48x48xf32>, %as: tensor<2x64x64xf16>, %cs: tensor<2x64x64xf32>) {
    // expected-remark @+1 {{mma.sync: wgmma needs rows in multiples of 64}}
    %0 = tile.dot %a, %a, %c : tensor<48x48xf16>, tensor<48x48xf16> -> tensor<48x48xf32>
    // expected-remark @+1 {{mma.sync: wgmma has no batches}}
    %1 = tile.dot %as, %as, %cs : tensor<2x64x64xf16>, tensor<2x64x64xf16> -> tensor<2x64x64xf32>
    return
  }

  // CHECK-LABEL: @two_warps
  // CHECK-NEXT: engine = #tile<engine mma>
  func.func @two_warps(%h: !half, %f: !float) attributes {tile.num_warps = 2 : i32} {
    // expected-remark @+1 {{mma.sync: wgmma needs 4 warps}}
    %0 = tile.dot %h, %h, %f : !half, !half -> !float
    return
  }
}

// -----

!byte = tensor<64x64xf8E5M2>

// CHECK-LABEL: @ampere_widens_fp8
// CHECK-COUNT-2: tile.cast {{.*}} -> tensor<64x64xf16>
// CHECK-NEXT: {engine = #tile<engine mma>} : tensor<64x64xf16>, tensor<64x64xf16>
module attributes {tile.target = "sm_80"} {
  func.func @ampere_widens_fp8(%b: !byte, %f: tensor<64x64xf32>) {
    // expected-remark @+1 {{dot uses mma.sync}}
    %0 = tile.dot %b, %b, %f : !byte, !byte -> tensor<64x64xf32>
    return
  }
}

// -----

!byte = tensor<64x64xf8E5M2>

// CHECK-LABEL: @ada_reads_fp8
// CHECK-NEXT: {engine = #tile<engine mma>} : tensor<64x64xf8E5M2>
module attributes {tile.target = "sm_89"} {
  func.func @ada_reads_fp8(%b: !byte, %f: tensor<64x64xf32>) {
    // expected-remark @+1 {{dot uses mma.sync}}
    %0 = tile.dot %b, %b, %f : !byte, !byte -> tensor<64x64xf32>
    return
  }
}
