// RUN: tegula-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{memory holds numbers of at least 8 bits, not 'i1'}}
func.func private @f(!tile.ptr<i1>)

// -----
// expected-error @+1 {{memory holds numbers of at least 8 bits, not '!tile.ptr<i8>'}}
func.func private @f(!tile.ptr<!tile.ptr<i8>>)

// -----
// expected-error @+1 {{memory holds numbers of at least 8 bits, not 'i4'}}
func.func private @f(!tile.descriptor<tensor<4xi4>>)

// -----
// expected-error @+1 {{a descriptor's block has no layout}}
func.func private @f(!tile.descriptor<tensor<4xi8, #tile.layout<lanes = [0, 0, 0, 0, 0], warps = []>>>)

// -----
// expected-error @+1 {{a tile has 1 to 32 dimensions, not 0}}
func.func private @f(!tile.descriptor<tensor<i8>>)

// -----
// expected-error @+1 {{a layout has 5 lane bits, not 2}}
#layout = #tile.layout<lanes = [1, 2], warps = []>

// -----
// expected-error @+1 {{a layout has at most 5 warp bits, not 6}}
#layout = #tile.layout<lanes = [0, 0, 0, 0, 0], warps = [0, 0, 0, 0, 0, 0]>

// -----
// expected-error @+1 {{3 is neither zero nor a power of two}}
#layout = #tile.layout<lanes = [3, 0, 0, 0, 0], warps = []>

// -----
// expected-error @+1 {{index bit 2 is selected twice}}
#layout = #tile.layout<lanes = [1, 2, 0, 0, 0], warps = [2]>

// -----
// expected-error @+1 {{index bit 32 is outside a tile of shape [3, 5]}}
func.func private @f(tensor<3x5xf32, #tile.layout<lanes = [1, 2, 4, 8, 16], warps = [32]>>)

// -----
// expected-error @+1 {{a tile has at most 1048576 elements, but the shape is [1048577]}}
%0 = tile.range 0 : tensor<1048577xi32>

// -----
// expected-error @+1 {{a tile's extents must be positive constants}}
%0 = tile.range 0 : tensor<0xi32>

// -----
// expected-error @+1 {{unknown target "sm_75"; the targets are sm_80,}}
module attributes {tile.target = "sm_75"} {}

// -----
// expected-error @+1 {{num_warps must be a power of two, not 3}}
func.func private @f() attributes {tile.num_warps = 3 : i32}

// -----
// expected-error @+1 {{num_warps must be from 1 to 32, not 64}}
func.func private @f() attributes {tile.num_warps = 64 : i32}

// -----
// expected-error @+1 {{num_warps must be an i32}}
func.func private @f() attributes {tile.num_warps = "four"}

// -----
// expected-error @+1 {{num_stages must be from 0 to 64, not -1}}
func.func private @f() attributes {tile.num_stages = -1 : i32}

// -----
// expected-error @+1 {{unroll must be from 0 to 1024, not 2000}}
func.func private @f() attributes {tile.unroll = 2000 : i32}

// -----
// expected-error @+1 {{maxnreg must be from 1 to 256, not 0}}
func.func private @f() attributes {tile.maxnreg = 0 : i32}

// -----
// expected-error @+1 {{check_bounds takes no value}}
func.func private @f() attributes {tile.check_bounds = false}

// -----
// expected-error @+1 {{unknown attribute tile.warps}}
func.func private @f() attributes {tile.warps = 4 : i32}

// -----
// expected-error @+1 {{parameter "x" must be a pointer, an integer or a float of at least 16 bits, not 'tensor<4xf32>'}}
func.func private @f(tensor<4xf32> {tile.name = "x"})

// -----
// expected-error @+1 {{a parameter's name must be a string}}
func.func private @f(i32 {tile.name = 1})

// -----
// expected-error @+1 {{divisibility must be a power of two, not 12}}
func.func private @f(i32 {tile.divisibility = 12 : i32})

// -----
// expected-error @+1 {{nonnegative takes no value}}
func.func private @f(i32 {tile.nonnegative = true})

// -----
// expected-error @+1 {{unknown parameter attribute tile.positive}}
func.func private @f(i32 {tile.positive})

// -----
// expected-error @+1 {{assumptions must be steps of interval arithmetic}}
func.func private @f(f32) attributes {tile.assumptions = array<i64: 1, 32, 0, 0>}

// -----
// expected-error @+1 {{refuted must be an i64}}
module attributes {tile.refuted} {}
