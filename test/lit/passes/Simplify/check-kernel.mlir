// RUN: tegula-opt %s --split-input-file --check-kernel --verify-diagnostics

func.func @hw_op() {
  // expected-error @+1 {{is not part of the tile language}}
  hw.barrier
  return
}

// -----

func.func @layout(%x: f32) {
  // expected-error @+1 {{no tile without a layout}}
  %t = tile.splat %x : tensor<32xf32, #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [0, 0]>>
  return
}

// -----

func.func @other_type(%x: i32) {
  // expected-error @+1 {{has the type 'i128'}}
  %y = arith.extsi %x : i32 to i128
  return
}

// -----

func.func @table() {
  // expected-error @+1 {{is not part of the tile language in this form}}
  %t = arith.constant dense<[1, 2]> : tensor<2xi32>
  return
}

// -----

func.func @narrow_loop(%n: i8) {
  // expected-error @+1 {{is not part of the tile language in this form}}
  scf.for %i = %n to %n step %n : i8 {
  }
  return
}

// -----

func.func @own_warps(%n: i32) {
  // expected-error @+1 {{cannot have the attribute "tile.num_warps"}}
  scf.for %i = %n to %n step %n : i32 {
  } {tile.num_warps = 1 : i32}
  return
}

// -----

// expected-error @+1 {{a parameter cannot have the type}}
func.func @tile_parameter(%t: tensor<4xf32>) {
  return
}

// -----

// expected-error @+1 {{a kernel has one block and no results}}
func.func @result(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{cannot stand in a module of tile IR}}
llvm.func @other()

// -----

func.func @barrier_in_combiner(%x: i32) {
  %t = tile.splat %x : tensor<8xi32>
  %sum = "tile.reduce"(%t) ({
  ^bb0(%a: i32, %b: i32):
    // expected-error @+1 {{a combining function works on scalars}}
    tile.barrier
    tile.yield %a : i32
  }) {axis = 0 : i32} : (tensor<8xi32>) -> i32
  return
}
