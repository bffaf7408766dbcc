// RUN: tegula-opt %s -split-input-file -verify-diagnostics

func.func @f(%x: i32) {
  // expected-error @+1 {{needs a float on one side}}
  %0 = tile.cast %x : i32 -> i64
  return
}

// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{does not convert to or from i1}}
  %0 = tile.cast %x : f32 -> i1
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs one shape and layout}}
  %0 = tile.cast %x : tensor<4x8xf32> -> tensor<4x8xf16, #tile.layout<lanes = [1, 0, 0, 0, 0], warps = []>>
  return
}

// -----
func.func @f(%p: !tile.ptr<f32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{needs one shape and layout}}
  %0 = tile.addptr %p, %i : !tile.ptr<f32>, tensor<4xi32>
  return
}

// -----
func.func @f(%p: !tile.ptr<f32>, %i: i16) {
  // expected-error @+1 {{must be i32 or i64}}
  %0 = tile.addptr %p, %i : !tile.ptr<f32>, i16
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs 2 values in each hint, not 1}}
  %0 = tile.hint %x {constancy = array<i64: 4>} : tensor<4x8xf32>
  return
}

// -----
func.func @f(%x: i32) {
  // expected-error @+1 {{needs positive values}}
  %0 = tile.hint %x {divisibility = array<i64: 0>} : i32
  return
}

// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{calls only libdevice functions (__nv_*), not "exit"}}
  %0 = tile.extern "exit"(%x) : (f32) -> f32
  return
}

// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{calls only libdevice functions}}
  %0 = tile.extern "__nv_a; b"(%x) : (f32) -> f32
  return
}

// -----
func.func @f(%x: i32) {
  // expected-error @+1 {{whose value is positive}}
  %0 = tile.inline_asm "", "=r,r"(%x) {pack = 0 : i32} : (i32) -> i32
  return
}

// -----
func.func @f(%x: i32) {
  // expected-error @+1 {{needs one is_signed flag for each value}}
  tile.print "x"(%x) {is_signed = array<i32>} : i32
  return
}

// -----
func.func @f(%n: i32, %x: tensor<4xf32>) {
  // expected-error @+1 {{needs values of one shape and layout}}
  tile.printf "%d %g"(%n, %x) : i32, tensor<4xf32>
  return
}

// -----
func.func @f(%a: tensor<4xf16>, %b: tensor<4xf16>, %c: tensor<4xf32>) {
  // expected-error @+1 {{needs operands that all have rank 2 or all rank 3}}
  %0 = tile.dot %a, %b, %c : tensor<4xf16>, tensor<4xf16> -> tensor<4xf32>
  return
}

// -----
func.func @f(%a: tensor<4x8xf16>, %b: tensor<4x8xf16>, %c: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot multiply [4, 8] by [4, 8]}}
  %0 = tile.dot %a, %b, %c : tensor<4x8xf16>, tensor<4x8xf16> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%a: tensor<2x4x4xf16>, %b: tensor<3x4x4xf16>, %c: tensor<2x4x4xf32>) {
  // expected-error @+1 {{cannot multiply [2, 4, 4] by [3, 4, 4]}}
  %0 = tile.dot %a, %b, %c : tensor<2x4x4xf16>, tensor<3x4x4xf16> -> tensor<2x4x4xf32>
  return
}

// -----
func.func @f(%a: tensor<4x8xf16>, %b: tensor<8x2xf16>, %c: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot add the product of [4, 8] and [8, 2] to [4, 8]}}
  %0 = tile.dot %a, %b, %c : tensor<4x8xf16>, tensor<8x2xf16> -> tensor<4x8xf32>
  return
}

// -----
func.func @f(%a: tensor<4x4xf16>, %b: tensor<4x4xbf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{cannot multiply 'f16' by 'bf16'}}
  %0 = tile.dot %a, %b, %c : tensor<4x4xf16>, tensor<4x4xbf16> -> tensor<4x4xf32>
  return
}

// -----
func.func @f(%a: tensor<4x4xi16>, %b: tensor<4x4xi16>, %c: tensor<4x4xi32>) {
  // expected-error @+1 {{cannot multiply 'i16' by 'i16'}}
  %0 = tile.dot %a, %b, %c : tensor<4x4xi16>, tensor<4x4xi16> -> tensor<4x4xi32>
  return
}

// -----
func.func @f(%a: tensor<4x4xf16>, %b: tensor<4x4xf16>, %c: tensor<4x4xf16>) {
  // expected-error @+1 {{accumulates 'f16' in 'f32'}}
  %0 = tile.dot %a, %b, %c : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf16>
  return
}

// -----
func.func @f(%a: tensor<4x4xf16>, %b: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{allows tf32 only for f32 operands}}
  %0 = tile.dot %a, %b, %c {tf32} : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return
}

// -----
func.func @f(%a: tensor<4x4xf16>, %b: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+2 {{one of [fma, mma, wgmma]}}
  // expected-error @+1 {{failed to parse}}
  %0 = tile.dot %a, %b, %c {engine = #tile<engine tpu>} : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs at least one source, and a result for each}}
  %0:2 = tile.reduce %x axis 0 : tensor<4x8xf32> -> tensor<8xf32>, tensor<8xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has no axis 2}}
  %0 = tile.reduce %x axis 2 : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>, %y: tensor<8xf32>) {
  // expected-error @+1 {{needs sources of one shape and layout}}
  %0:2 = tile.reduce %x, %y axis 0 : tensor<4x8xf32>, tensor<8xf32> -> tensor<8xf32>, f32 {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{gives elements of 'f32' in the shape [4], not 'tensor<8xf32>'}}
  %0 = tile.reduce %x axis 1 : tensor<4x8xf32> -> tensor<8xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{gives elements of 'f32' in the shape [4, 8], not 'tensor<4xf32>'}}
  %0 = tile.scan %x axis 1 : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a region that takes 'f32', 'f32'}}
  %0 = tile.scan %x axis 1 : tensor<4x8xf32> -> tensor<4x8xf32> {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}

// -----
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a region that yields 'f32'}}
  %0 = tile.scan %x axis 1 : tensor<4x8xf32> -> tensor<4x8xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a, %b : f32, f32
  }
  return
}

// -----
func.func @f(%x: tensor<8xi32>) {
  // expected-error @+1 {{makes a tile of rank 1}}
  %0 = tile.histogram %x : tensor<8xi32> -> tensor<2x2xi32>
  return
}

// -----
func.func @f(%x: tensor<8xi32>, %m: tensor<4xi1>) {
  // expected-error @+1 {{mask has the source's shape and layout}}
  %0 = "tile.histogram"(%x, %m) : (tensor<8xi32>, tensor<4xi1>) -> tensor<2xi32>
  return
}
