// RUN: tegula-opt %s -split-input-file -verify-diagnostics

!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f() {
  // expected-error @+1 {{attribute 'slots' failed to satisfy constraint}}
  %0 = hw.ring 0 x [!buffer]
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{needs one or more buffer types}}
  %0 = hw.ring 2 x []
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{needs one or more buffer types}}
  %0 = hw.ring 2 x [tensor<8xf32>]
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f() {
  // expected-error @+1 {{must be signalled to be filled by TMA}}
  %0 = hw.ring 2 x [!buffer] {bulk}
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%c: i1) {
  scf.if %c {
    // expected-error @+1 {{must stand at the top of the kernel to be signalled}}
    %0 = hw.ring 2 x [!buffer] {signalled}
  }
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%ring: !hw.ring) {
  // expected-error @+1 {{needs the result of a hw.ring}}
  %0 = hw.ring_acquire %ring -> !buffer
  return
}

// -----
func.func @f(%ring: !hw.ring) {
  // expected-error @+1 {{needs the result of a hw.ring}}
  hw.ring_commit %ring
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%ring: !hw.ring) {
  // expected-error @+1 {{needs the result of a hw.ring}}
  %0 = hw.ring_wait %ring -> !buffer
  return
}

// -----
func.func @f(%ring: !hw.ring) {
  // expected-error @+1 {{needs the result of a hw.ring}}
  hw.ring_release %ring
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f() {
  %ring = hw.ring 2 x [!buffer, !buffer]
  // expected-error @+1 {{must give the ring's buffers}}
  %0 = hw.ring_acquire %ring -> !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f() {
  %ring = hw.ring 2 x [!buffer]
  // expected-error @+1 {{must give the ring's buffers}}
  %0 = hw.ring_wait %ring -> !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 64>
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f() {
  %ring = hw.ring 1 x [!buffer]
  // expected-error @+1 {{needs two slots to lag}}
  hw.ring_release %ring {lagging}
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f16>>, %slot: !buffer) {
  // expected-error @+1 {{needs a buffer acquired from a ring that is not bulk}}
  hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 8 : i32} : tensor<64x64x!tile.ptr<f16>>, !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f16>>) {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs a buffer acquired from a ring that is not bulk}}
  hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 8 : i32} : tensor<64x64x!tile.ptr<f16>>, !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f32>>) {
  %ring = hw.ring 2 x [!buffer]
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs a buffer of the tile's shape and element type}}
  hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 4 : i32} : tensor<64x64x!tile.ptr<f32>>, !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f16>>) {
  %ring = hw.ring 2 x [!buffer]
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs vectors of four bytes or more along the buffer's fastest dimension}}
  hw.copy %p to %slot {vector_axis = 0 : i32, vector_width = 8 : i32} : tensor<64x64x!tile.ptr<f16>>, !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f16>>) {
  %ring = hw.ring 2 x [!buffer]
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs vectors of four bytes or more along the buffer's fastest dimension}}
  hw.copy %p to %slot {vector_axis = 1 : i32, vector_width = 1 : i32} : tensor<64x64x!tile.ptr<f16>>, !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%p: tensor<64x64x!tile.ptr<f16>>, %m: tensor<64xi1>) {
  %ring = hw.ring 2 x [!buffer]
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{mask has the pointers' shape and layout}}
  "hw.copy"(%p, %slot, %m) <{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}> : (tensor<64x64x!tile.ptr<f16>>, !buffer, tensor<64xi1>) -> ()
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%i: i32) {
  %ring = hw.ring 2 x [!buffer]
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs a buffer acquired from a ring that is bulk}}
  hw.bulk_load [%i, %i] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !buffer
  return
}

// -----
!b = !hw.buffer<tensor<64x64xf16>, order = [0, 1], swizzle = 128>
func.func @f(%i: i32) {
  %ring = hw.ring 2 x [!b] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !b
  // expected-error @+1 {{needs a row-major buffer}}
  hw.bulk_load [%i, %i] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !b
  return
}

// -----
!b = !hw.buffer<tensor<64x4xf16>, order = [1, 0], swizzle = 0>
func.func @f(%i: i32) {
  %ring = hw.ring 2 x [!b] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !b
  // expected-error @+1 {{needs rows of a multiple of 16 bytes}}
  hw.bulk_load [%i, %i] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !b
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%i: i32) {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs an offset and an extent for each dimension}}
  hw.bulk_load [%i] to %slot {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%i: i32) {
  %ring = hw.ring 2 x [!buffer] {signalled, bulk}
  %slot = hw.ring_acquire %ring -> !buffer
  // expected-error @+1 {{needs an offset and an extent for each dimension}}
  hw.bulk_load [%i, %i] to %slot {tensor = #hw.tensor<address = 0, shape = [64], strides = []>} : !buffer
  return
}

// -----
func.func @f(%base: !tile.ptr<f16>, %x: tensor<8xf16>, %i: i32, %store_buffer: !hw.store_buffer) {
  // expected-error @+1 {{needs the result of a hw.store_buffer}}
  hw.bulk_store %x to %base[%i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64], strides = []>} : tensor<8xf16>
  return
}

// -----
func.func @f(%base: !tile.ptr<f16>, %x: tensor<8xf16>, %i: i32) {
  %store_buffer = hw.store_buffer
  // expected-error @+1 {{needs an offset and an extent for each dimension}}
  hw.bulk_store %x to %base[%i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64, 64], strides = [128]>} : tensor<8xf16>
  return
}

// -----
func.func @f(%base: !tile.ptr<f16>, %x: tensor<12xf16>, %i: i32) {
  %store_buffer = hw.store_buffer
  // expected-error @+1 {{needs rows of a multiple of 16 bytes}}
  hw.bulk_store %x to %base[%i] through %store_buffer {tensor = #hw.tensor<address = 0, shape = [64], strides = []>} : tensor<12xf16>
  return
}

// -----
func.func @f(%c: i1) {
  scf.if %c {
    // expected-error @+1 {{must stand at the top of the kernel}}
    hw.producer attributes {tile.num_warps = 1 : i32} {
      hw.barrier
    }
  }
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{needs its own tile.num_warps}}
  hw.producer {
    hw.barrier
  }
  return
}
