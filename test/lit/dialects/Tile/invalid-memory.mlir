// RUN: tegula-opt %s -split-input-file -verify-diagnostics

func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{result has the pointers' shape, layout and pointee}}
  %0 = "tile.load"(%p) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<24x!tile.ptr<f32>>) -> tensor<24xf16>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32>) {
  // expected-error @+1 {{has a fill value but no mask}}
  %0 = "tile.load"(%p, %x) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (tensor<24x!tile.ptr<f32>>, tensor<24xf32>) -> tensor<24xf32>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %m: tensor<24xi1>, %x: f32) {
  // expected-error @+1 {{other has the result's type}}
  %0 = "tile.load"(%p, %m, %x) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (tensor<24x!tile.ptr<f32>>, tensor<24xi1>, f32) -> tensor<24xf32>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+2 {{one of [ca, cg, cv]}}
  // expected-error @+1 {{failed to parse}}
  %0 = tile.load %p {cache = #tile<load_cache wb>} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+2 {{one of [first, last]}}
  // expected-error @+1 {{failed to parse}}
  %0 = tile.load %p {evict = #tile<eviction never>} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{needs both vector_axis and vector_width, or none}}
  %0 = tile.load %p {vector_axis = 0 : i32} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{has no axis 1}}
  %0 = tile.load %p {vector_axis = 1 : i32, vector_width = 1 : i32} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{needs a vector_width that is a power of two and divides the extent 24}}
  %0 = tile.load %p {vector_axis = 0 : i32, vector_width = 3 : i32} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{needs a vector_width that is a power of two and divides the extent 24}}
  %0 = tile.load %p {vector_axis = 0 : i32, vector_width = 16 : i32} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>) {
  // expected-error @+1 {{cannot move more than 16 bytes at once}}
  %0 = tile.load %p {vector_axis = 0 : i32, vector_width = 8 : i32} : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32, #tile.layout<lanes = [1, 0, 0, 0, 0], warps = []>>) {
  // expected-error @+1 {{value has the pointers' shape, layout and pointee}}
  "tile.store"(%p, %x) : (tensor<24x!tile.ptr<f32>>, tensor<24xf32, #tile.layout<lanes = [1, 0, 0, 0, 0], warps = []>>) -> ()
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32>, %m: i1) {
  // expected-error @+1 {{mask has the pointers' shape and layout}}
  "tile.store"(%p, %x, %m) : (tensor<24x!tile.ptr<f32>>, tensor<24xf32>, i1) -> ()
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32>) {
  // expected-error @+1 {{cannot apply add to 'f32'}}
  %0 = tile.atomic_rmw add relaxed gpu %p, %x : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: !tile.ptr<i32>, %x: i32) {
  // expected-error @+1 {{cannot apply fmax to 'i32'}}
  %0 = tile.atomic_rmw fmax relaxed gpu %p, %x : !tile.ptr<i32>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32>) {
  // expected-error @+2 {{one of [relaxed, acquire, release, acq_rel]}}
  // expected-error @+1 {{failed to parse}}
  %0 = tile.atomic_rmw fadd strict gpu %p, %x : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: tensor<24x!tile.ptr<f32>>, %x: tensor<24xf32>) {
  // expected-error @+2 {{one of [cta, gpu, sys]}}
  // expected-error @+1 {{failed to parse}}
  %0 = tile.atomic_rmw fadd relaxed warp %p, %x : tensor<24x!tile.ptr<f32>>
  return
}

// -----
func.func @f(%p: !tile.ptr<i8>, %x: i8) {
  // expected-error @+1 {{needs elements of at least 16 bits}}
  %0 = tile.atomic_cas relaxed gpu %p, %x, %x : !tile.ptr<i8>
  return
}

// -----
func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{needs an extent and a stride for each of the block's 2 dimensions}}
  %0 = tile.make_descriptor %p shape [%n] strides [%s] : !tile.ptr<f16> -> !tile.descriptor<tensor<4x8xf16>>
  return
}

// -----
func.func @f(%p: !tile.ptr<f32>, %n: i32, %s: i64) {
  // expected-error @+1 {{needs a base that points to the block's elements}}
  %0 = tile.make_descriptor %p shape [%n, %n] strides [%s, %s] : !tile.ptr<f32> -> !tile.descriptor<tensor<4x8xf16>>
  return
}

// -----
func.func @f(%p: !tile.ptr<i8>, %n: i32, %s: i64) {
  // expected-error @+1 {{can fill only floats with NaN}}
  %0 = tile.make_descriptor %p shape [%n] strides [%s] {nan_fill} : !tile.ptr<i8> -> !tile.descriptor<tensor<16xi8>>
  return
}

// -----
func.func @f(%d: !tile.descriptor<tensor<4x8xf16>>, %i: i32) {
  // expected-error @+1 {{needs one offset for each dimension}}
  %0 = tile.descriptor_load %d[%i] : !tile.descriptor<tensor<4x8xf16>> -> tensor<4x8xf16>
  return
}

// -----
func.func @f(%d: !tile.descriptor<tensor<4x8xf16>>, %i: i32, %x: tensor<8x4xf16>) {
  // expected-error @+1 {{moves blocks of 'tensor<4x8xf16>', not 'tensor<8x4xf16>'}}
  tile.descriptor_store %d[%i, %i], %x : !tile.descriptor<tensor<4x8xf16>>, tensor<8x4xf16>
  return
}
