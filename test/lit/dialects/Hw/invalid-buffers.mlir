// RUN: tegula-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<?x8xf16>, order = [1, 0], swizzle = 128>

// -----
// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<0x8xf16>, order = [1, 0], swizzle = 128>

// -----
// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<8x8xi1>, order = [1, 0], swizzle = 128>

// -----
// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<8x8x!tile.ptr<f16>>, order = [1, 0], swizzle = 128>

// -----
// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<8x8xf16, #tile.layout<lanes = [1, 2, 4, 8, 16], warps = []>>, order = [1, 0], swizzle = 128>

// -----
// expected-error @+1 {{a buffer holds a tile of whole bytes without a layout}}
!bad = !hw.buffer<tensor<f16>, order = [0], swizzle = 128>

// -----
// expected-error @+1 {{order must list each dimension once}}
!bad = !hw.buffer<tensor<8x8xf16>, order = [1, 1], swizzle = 128>

// -----
// expected-error @+1 {{order must list each dimension once}}
!bad = !hw.buffer<tensor<8x8xf16>, order = [0], swizzle = 128>

// -----
// expected-error @+1 {{order must list each dimension once}}
!bad = !hw.buffer<tensor<8x8xf16>, order = [1, 2], swizzle = 128>

// -----
// expected-error @+1 {{swizzle must be 0, 16, 32, 64 or 128}}
!bad = !hw.buffer<tensor<8x8xf16>, order = [1, 0], swizzle = 48>

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%x: tensor<64x32xf16>) {
  // expected-error @+1 {{needs a buffer of the tile's shape and element type}}
  %0 = hw.stage %x : tensor<64x32xf16> -> !buffer
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%b: !buffer) {
  // expected-error @+1 {{needs a buffer of the tile's shape and element type}}
  %0 = hw.fetch %b : !buffer -> tensor<64x64xbf16>
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%b: !buffer) {
  // expected-error @+1 {{must leave every element where it is}}
  %0 = hw.view %b : !buffer -> !hw.buffer<tensor<64x64xbf16>, order = [1, 0], swizzle = 128>
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%b: !buffer) {
  // expected-error @+1 {{must leave every element where it is}}
  %0 = hw.view %b : !buffer -> !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 64>
  return
}

// -----
!buffer = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%b: !buffer) {
  // expected-error @+1 {{must leave every element where it is}}
  %0 = hw.view %b : !buffer -> !hw.buffer<tensor<32x128xf16>, order = [1, 0], swizzle = 128>
  return
}

// -----
!a = tensor<1x64x64xf16>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs shapes MxK, KxN and MxN}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = tensor<128x64xf16>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs shapes MxK, KxN and MxN}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = tensor<64x32xf16>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs shapes MxK, KxN and MxN}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x32xf32>) {
  // expected-error @+1 {{needs shapes MxK, KxN and MxN}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x32xf32>
  return
}

// -----
!a = tensor<64x64xf32>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs operands of one width}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = tensor<64x64x!tile.ptr<f16>>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs operands of one width}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = tensor<32x64xf16>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<32x64xf32>) {
  // expected-error @+1 {{needs M, N and K in multiples of 64, 8 and 32 bytes}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<32x64xf32>
  return
}

// -----
!a = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
!b = !hw.buffer<tensor<64x12xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x12xf32>) {
  // expected-error @+1 {{needs M, N and K in multiples of 64, 8 and 32 bytes}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x12xf32>
  return
}

// -----
!a = tensor<64x8xf16>
!b = !hw.buffer<tensor<8x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs M, N and K in multiples of 64, 8 and 32 bytes}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 0>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs buffers in panels, along K unless the elements have 16 bits}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = tensor<64x64xi8>
!b = !hw.buffer<tensor<64x64xi8>, order = [1, 0], swizzle = 64>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xi32>) {
  // expected-error @+1 {{needs buffers in panels, along K unless the elements have 16 bits}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xi32>
  return
}

// -----
!a = !hw.buffer<tensor<64x64xf32>, order = [0, 1], swizzle = 128>
!b = !hw.buffer<tensor<64x64xf32>, order = [0, 1], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{needs buffers in panels, along K unless the elements have 16 bits}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf32>
  return
}

// -----
!a = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
!b = !hw.buffer<tensor<64x64xf16>, order = [1, 0], swizzle = 128>
func.func @f(%a: !a, %b: !b, %c: tensor<64x64xf16>) {
  // expected-error @+1 {{operand #2 must be}}
  %0 = hw.async_dot %a, %b, %c : !a, !b -> tensor<64x64xf16>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{attribute 'pending' failed to satisfy constraint}}
  hw.dot_wait pending -1
  return
}

// -----
func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{results are the tiles}}
  %0 = "hw.dot_wait"(%x) <{operandSegmentSizes = array<i32: 1, 0>, pending = 0 : i32}> : (tensor<8xf32>) -> tensor<8xi32>
  return
}

// -----
func.func @f() {
  // expected-error @+1 {{attribute 'only' failed to satisfy constraint}}
  hw.take_turn only 2
  return
}
