// RUN: tegula-opt %s -split-input-file -verify-diagnostics

func.func @f() {
  // expected-error @+1 {{whose maximum value is 2}}
  %0 = tile.program_id 3
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{makes a tile of rank 1}}
  %0 = tile.range 0 : tensor<2x2xi32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{ends beyond the range of i32}}
  %0 = tile.range 2147483647 : tensor<2xi32>
  return
}

// -----
func.func @f(%x: i32) {
  // expected-error @+1 {{the source is the result's element}}
  %0 = "tile.splat"(%x) : (i32) -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: i4) {
  // expected-error @+1 {{must be number or pointer}}
  %0 = "tile.splat"(%x) : (i4) -> tensor<4xi4>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must keep the rank}}
  %0 = tile.broadcast %x : tensor<4x8xf32> -> tensor<2x4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot stretch an extent of 4 to 8}}
  %0 = tile.broadcast %x : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot turn 32 elements into 33}}
  %0 = tile.reshape %x : tensor<4x8xf32> -> tensor<33xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{have same element type}}
  %0 = tile.reshape %x : tensor<4x8xf32> -> tensor<32xi32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must name each of the source's dimensions once}}
  %0 = tile.permute %x [1, 1] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{gives the shape [8, 4]}}
  %0 = tile.permute %x [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must keep the rank}}
  %0 = tile.window %x [0, 0] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs one offset for each dimension}}
  %0 = tile.window %x [0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has an offset beyond 2^30}}
  %0 = tile.window %x [0, -4000000000] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must keep the shape}}
  %0 = tile.convert_layout %x : tensor<4x8xf32> -> tensor<8x4xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>, %i: tensor<4x2xi32>) {
  // expected-error @+1 {{must have the shape of its indices}}
  %0 = tile.gather %x[%i] axis 1 : tensor<4x8xf32>, tensor<4x2xi32> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{needs indices of the source's rank}}
  %0 = tile.gather %x[%i] axis 0 : tensor<4x8xf32>, tensor<2xi32> -> tensor<2xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>, %i: tensor<4x8xi32>) {
  // expected-error @+1 {{has no axis 2}}
  %0 = tile.gather %x[%i] axis 2 : tensor<4x8xf32>, tensor<4x8xi32> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>, %i: tensor<4x2xi32>) {
  // expected-error @+1 {{needs equal extents in dimension 1, but has 8 and 2}}
  %0 = tile.gather %x[%i] axis 0 : tensor<4x8xf32>, tensor<4x2xi32> -> tensor<4x2xf32>
  return
}
