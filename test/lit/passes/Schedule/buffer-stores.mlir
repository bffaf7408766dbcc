// RUN: tegula-opt %s --buffer-stores | FileCheck %s --implicit-check-not=hw.store_buffer --implicit-check-not=make_descriptor

!row = tensor<64xf16>
!rows = !tile.descriptor<!row>

// CHECK-LABEL: @one_box_for_all
// CHECK-NEXT: %[[STORE_BUFFER:.*]] = hw.store_buffer
// CHECK-NEXT: hw.bulk_store {{.*}} through %[[STORE_BUFFER]] {tensor = #hw.tensor<
// CHECK-NEXT: scf.for
// CHECK-NEXT: hw.bulk_store {{.*}} through %[[STORE_BUFFER]]
// CHECK-NEXT: {{^ *[}]}}
// CHECK-NEXT: hw.store_buffer_flush %[[STORE_BUFFER]]
func.func @one_box_for_all(%p: !tile.ptr<f16>, %n: i32, %one: i64, %x: !row) {
  %d = tile.make_descriptor %p shape [%n] strides [%one] {hw.tma_tensor = #hw.tensor<address = 0, shape = [64], strides = []>} : !tile.ptr<f16> -> !rows
  tile.descriptor_store %d[%n], %x : !rows, !row
  scf.for %i = %n to %n step %n : i32 {
    tile.descriptor_store %d[%i], %x : !rows, !row
  }
  return
}

// CHECK-LABEL: @not_for_tma
// CHECK-NEXT: tile.make_descriptor
// CHECK-NEXT: tile.descriptor_store
func.func @not_for_tma(%p: !tile.ptr<f16>, %n: i32, %one: i64, %x: !row) {
  %d = tile.make_descriptor %p shape [%n] strides [%one] : !tile.ptr<f16> -> !rows
  tile.descriptor_store %d[%n], %x : !rows, !row
  return
}
