// RUN: tegula-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{expected a parameter, such as arg0}}
#invalid = #hw.tensor<address = 1 * x, shape = [64], strides = []>

// -----

// expected-error @+1 {{a tensor needs a stride for each dimension but the last}}
#invalid = #hw.tensor<address = 1 * arg0, shape = [64], strides = [2]>

// -----

// expected-error @+1 {{a box has its tensor's rank}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg0, shape = [64], strides = []>, box = tensor<8x8xf16>, swizzle = 0>}) {
  llvm.return
}

// -----

// expected-error @+1 {{a box holds numbers of whole bytes}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg0, shape = [64], strides = []>, box = tensor<64xi1>, swizzle = 0>}) {
  llvm.return
}

// -----

// expected-error @+1 {{a box has extents from 1 to 256}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg0, shape = [64], strides = []>, box = tensor<512xf16>, swizzle = 0>}) {
  llvm.return
}

// -----

// expected-error @+1 {{swizzle must be 0, 32, 64 or 128}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg0, shape = [64], strides = []>, box = tensor<64xf16>, swizzle = 16>}) {
  llvm.return
}

// -----

// expected-error @+1 {{cannot depend on arg1, which the caller does not pass}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = #hw.tensor_map<#hw.tensor<address = 1 * arg1, shape = [64], strides = []>, box = tensor<64xf16>, swizzle = 0>}) {
  llvm.return
}

// -----

// expected-error @+1 {{hw.tensor_map must be a #hw.tensor_map}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.tensor_map = {}}) {
  llvm.return
}

// -----

// expected-error @+1 {{unknown parameter attribute hw.map}}
llvm.func @f(%p: !llvm.ptr<1>, %map: !llvm.ptr {hw.map}) {
  llvm.return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.tma_tensor must be a #hw.tensor on a descriptor}}
  %d = tile.make_descriptor %p shape [%n] strides [%s] {hw.tma_tensor = {}} : !tile.ptr<f16> -> !tile.descriptor<tensor<64xf16>>
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{needs a tensor of its own rank}}
  %d = tile.make_descriptor %p shape [%n] strides [%s] {hw.tma_tensor = #hw.tensor<address = 1 * arg0, shape = [8, 8], strides = [16]>} : !tile.ptr<f16> -> !tile.descriptor<tensor<64xf16>>
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{cannot depend on arg3}}
  %d = tile.make_descriptor %p shape [%n] strides [%s] {hw.tma_tensor = #hw.tensor<address = 1 * arg3, shape = [64], strides = []>} : !tile.ptr<f16> -> !tile.descriptor<tensor<64xf16>>
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.shared_offset must be a number of bytes}}
  %i = tile.program_id 0 {hw.shared_offset = -1}
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.signal_offset must be a number of bytes on a ring}}
  %i = tile.program_id 0 {hw.signal_offset = 0}
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.for_producer must be a flag on a ring}}
  %i = tile.program_id 0 {hw.for_producer}
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.promised must be a flag on an access}}
  %i = tile.program_id 0 {hw.promised}
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{hw.simulated must be a flag on a module}}
  %i = tile.program_id 0 {hw.simulated}
  return
}

// -----

func.func @f(%p: !tile.ptr<f16>, %n: i32, %s: i64) {
  // expected-error @+1 {{unknown attribute hw.offset}}
  %i = tile.program_id 0 {hw.offset = 0}
  return
}

// -----

// expected-error @+1 {{hw.program_parts must be from 1 to 4, on a kernel that takes its grid}}
func.func @f() attributes {hw.program_parts = 2 : i32} {
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{hw.issuers must be 2 or 4, on a producer}}
  hw.producer attributes {hw.issuers = 3 : i32, tile.num_warps = 1 : i32} {
  ^bb0:
  }
  return
}
