//===- ThreadComputeOps.td - Dots and arithmetic -----------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADCOMPUTEOPS_TD
#define TEGULA_DIALECT_THREAD_THREADCOMPUTEOPS_TD

include "tegula/Dialect/Thread/ThreadOpBase.td"

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Thread_MmaOp : Thread_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "mma.sync.aligned.m16n8k*.row.col";
  let description = [{
    A warp computes `a * b + accumulators` on fragments laid out as in the PTX
    ISA. K spans 32 bytes. The element types are both f16, both bf16, both tf32
    (which may be written f32; the low 13 bits are ignored), both i8, or any two
    of f8E4M3FN and f8E5M2 (sm_89 and later). i8 accumulates in i32, and the
    others in f32. f64 times f64 accumulates in f64; each element of `a` and `b`
    then takes two words, the low one first.

    ```mlir
    %d:4 = thread.mma bf16[%a0, %a1, %a2, %a3], bf16[%b0, %b1],
                  [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b,
                       Variadic<Thread_Sum>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type);
  let results = (outs Variadic<Thread_Sum>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$a, "::mlir::ValueRange":$b,
                   "::mlir::ValueRange":$accumulators, "::mlir::Type":$aType,
                   "::mlir::Type":$bType), [{
      build($_builder, $_state, accumulators.getTypes(), a, b, accumulators,
            aType, bType);
    }]>];
  let assemblyFormat = [{
    $a_type `` `[` $a `]` `,` $b_type `` `[` $b `]` `,` `[` $accumulators `]`
    attr-dict `:`
    custom<Accumulators>(ref($accumulators), type($accumulators), type($outputs))
  }];
  let hasVerifier = 1;
}

def Thread_WgmmaOp : Thread_Op<"wgmma", [AttrSizedOperandSegments]> {
  let summary = "wgmma.mma_async.sync.aligned.m64n*k*";
  let description = [{
    A warpgroup starts to compute `a * b + accumulators`, or `a * b` without
    accumulators. `b` is a shared-memory descriptor, and `a` is a descriptor or
    four registers. N is twice the number of results. K and the element types
    are as in `thread.mma`. An operand in shared memory is K-major unless it is
    marked transposed, which needs 16-bit elements.

    Until a `thread.wgmma_wait` has ended the op and carried its results through,
    they may only become the accumulators of another `thread.wgmma`, and the
    operands in shared memory must not change.

    ```mlir
    %d:4 = thread.wgmma f16[%a : i64], f16[%b], [%c0, %c1, %c2, %c3] : 4 x f32
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[I32, I64]>>:$a, I64:$b,
                       Variadic<Thread_Register>:$accumulators, TypeAttr:$a_type,
                       TypeAttr:$b_type, UnitAttr:$transpose_a,
                       UnitAttr:$transpose_b);
  let results = (outs Variadic<Thread_Register>:$outputs);
  let assemblyFormat = [{
    $a_type `` `[` $a `:` type($a) `]` `,` $b_type `` `[` $b `]` `,`
    `[` $accumulators `]` attr-dict `:`
    custom<Accumulators>(ref($accumulators), type($accumulators), type($outputs))
  }];
  let extraClassDeclaration = [{
    unsigned getN() { return 2 * getNumResults(); }
    bool hasRegisterA() { return getA().size() != 1; }
  }];
  let hasVerifier = 1;
}

def Thread_WgmmaFenceOp : Thread_Op<"wgmma_fence"> {
  let summary = "wgmma.fence.sync.aligned";
  let description = [{
    Orders this thread's register accesses before later `thread.wgmma`. The results
    equal `inputs`: passing accumulators and A fragments through keeps LLVM from
    computing them after the fence.

    ```mlir
    %pinned:2 = thread.wgmma_fence[%c0, %c1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Thread_Register>:$inputs);
  let results = (outs Variadic<Thread_Register>:$outputs);
  let skipDefaultBuilders = 1;
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs), [{
      $_state.addOperands(inputs);
      $_state.addTypes(inputs.getTypes());
    }]>];
  let assemblyFormat = [{
    `[` $inputs `]` attr-dict `` custom<Carried>(type($inputs), type($outputs))
  }];
  let hasVerifier = 1;
}

def Thread_WgmmaWaitOp : Thread_Op<"wgmma_wait"> {
  let summary = "wgmma.wait_group.sync.aligned";
  let description = [{
    Waits until at most the `pending` newest committed groups of `thread.wgmma` are
    unfinished. The results equal `inputs`: passing accumulators through keeps
    LLVM from using them before the wait.

    ```mlir
    %done:2 = thread.wgmma_wait pending 0 [%d#0, %d#1] : f32, f32
    ```
  }];
  let arguments = (ins Variadic<Thread_Register>:$inputs,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let results = (outs Variadic<Thread_Register>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "unsigned":$pending), [{
      build($_builder, $_state, inputs.getTypes(), inputs, pending);
    }]>];
  let assemblyFormat = [{
    `pending` $pending ` ` `[` $inputs `]` attr-dict ``
    custom<Carried>(type($inputs), type($outputs))
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Thread_ApproxOp : Thread_Op<"approx", [Pure]> {
  let summary = "An approximate f32 function";
  let description = [{
    `div` is `div.full.f32` and takes two operands. The other kinds take one,
    and are `<kind>.approx.f32`. With `ftz`, subnormal inputs and results become
    zero, which saves the instructions that scale them; `tanh` has no such form.

    ```mlir
    %y = thread.approx ex2 %x {ftz}
    ```
  }];
  let arguments = (ins Thread_ApproxKindAttr:$kind,
                       Variadic<F32>:$inputs, UnitAttr:$ftz);
  let results = (outs F32:$result);
  let assemblyFormat = "`` $kind $inputs attr-dict";
  let hasVerifier = 1;
}

def Thread_CvtIntOp : Thread_Op<"cvt_int", [Pure]> {
  let summary = "cvt.rzi.s32.f32 or cvt.rzi.u32.f32";
  let description = [{
    Rounds toward zero and saturates, and NaN becomes 0. `llvm.fptosi.sat` means
    the same, but takes seven instructions.

    ```mlir
    %n = thread.cvt_int %x {is_unsigned}
    ```
  }];
  let arguments = (ins F32:$src, UnitAttr:$is_unsigned);
  let results = (outs I32:$result);
  let assemblyFormat = "$src attr-dict";
}

def Thread_CvtFp8Op : Thread_Op<"cvt_fp8", [Pure]> {
  let summary = "cvt to or from e4m3x2 or e5m2x2 (sm_89 and later)";
  let description = [{
    Packs two f32 or two f16 into an i16, the first in the low byte, or unpacks
    an i16 into two f16. Packing rounds to nearest even, keeps NaN, and
    saturates everything else, infinity too, to the largest finite value.

    ```mlir
    %pair = thread.cvt_fp8 f8E4M3FN %x, %y : (f32, f32) -> i16
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[F32, F16, I16]>>:$inputs,
                       TypeAttrOf<AnyTypeOf<[F8E4M3FN, F8E5M2]>>:$format);
  let results = (outs Variadic<AnyTypeOf<[F16, I16]>>:$outputs);
  let builders = [
    OpBuilder<(ins "::mlir::ValueRange":$inputs, "::mlir::Type":$format), [{
      ::llvm::SmallVector<::mlir::Type> types(2, $_builder.getF16Type());
      if (inputs.size() == 2)
        types = {$_builder.getI16Type()};
      build($_builder, $_state, types, inputs, format);
    }]>];
  let assemblyFormat =
      "$format $inputs attr-dict `:` functional-type($inputs, $outputs)";
  let extraClassDeclaration = [{
    bool packs() { return getInputs().size() == 2; }
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_DIALECT_THREAD_THREADCOMPUTEOPS_TD
