//===- ThreadDebugOps.td - Debugging and assembly ----------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADDEBUGOPS_TD
#define TEGULA_DIALECT_THREAD_THREADDEBUGOPS_TD

include "tegula/Dialect/Thread/ThreadOpBase.td"

def Thread_PrintOp : Thread_Op<"print", [AttrSizedOperandSegments]> {
  let summary = "vprintf";
  let description = [{
    Prints up to 32 scalars. `format` is printf's, with flags, width and
    precision: `%d %i %u %x` take i32, and i64 after `ll`; `%f %e %g` take f32
    or f64; `%p` takes a pointer or i64. Write `%%` for each `%` in a user's
    text. No newline is added.

    ```mlir
    thread.print "x = %d\0A"(%x : i32) if %owner
    ```
  }];
  let arguments = (ins StrAttr:$format,
                       Variadic<AnyTypeOf<[I32, I64, F32, F64,
                                           LLVM_AnyPointer]>>:$args,
                       Optional<I1>:$pred);
  let assemblyFormat =
      "$format (`` `(` $args^ `:` type($args) `)`)? (`if` $pred^)? attr-dict";
  let hasVerifier = 1;
}

def Thread_ProbeValueOp : Thread_Op<"probe_value", [AttrSizedOperandSegments]> {
  let summary = "The thread's part of a value of the next thread.probe";
  let description = [{
    The value is number `position`, and has `extents`. `offsets` has coordinates
    for each element, which count from `origin`. Elements that lie outside the
    extents are dropped. Only the simulator does anything.

    ```mlir
    thread.probe_value 0 at [%lane](%a, %b : f32, f32)
        {extents = array<i32: 64>, offsets = array<i32: 0, 32>}
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>,
                                              IntMaxValue<1048575>]>:$position,
      Variadic<I32>:$origin,
      Variadic<AnyTypeOf<[I1, I8, I16, I32, I64, F16, BF16, F32, F64,
                          Thread_GlobalPtr]>>:$elements,
      DenseI32ArrayAttr:$extents, DenseI32ArrayAttr:$offsets);
  let assemblyFormat = [{
    $position `at` ` ` `[` $origin `]` `` `(` $elements `:` type($elements) `)`
    attr-dict
  }];
  let hasVerifier = 1;
}

def Thread_ProbeOp : Thread_Op<"probe"> {
  let summary = "Hands the values that threads have gathered to the host";
  let description = [{
    When `threads` threads have come here, the simulator passes on `id` and what
    their `thread.probe_value` ops gave. On a GPU the op does nothing.

    ```mlir
    thread.probe 3 threads 128
    ```
  }];
  let arguments = (ins I32Attr:$id,
      ConfinedAttr<I32Attr, [IntPositive]>:$threads);
  let assemblyFormat = "$id `threads` $threads attr-dict";
}

def Thread_AssertFailOp : Thread_Op<"assert_fail"> {
  let summary = "__assertfail";
  let description = [{
    Stops the kernel where `pred` is true, and reports `message`, which is plain
    text, with the op's location.

    ```mlir
    thread.assert_fail "index out of range" if %outside
    ```
  }];
  let arguments = (ins StrAttr:$message, Optional<I1>:$pred);
  let assemblyFormat = "$message (`if` $pred^)? attr-dict";
}

def Thread_ExpectOp : Thread_Op<"expect"> {
  let summary = "A promise that the generated code relies on";
  let description = [{
    Where `condition` is false, the simulator reports the access at `address`
    with `message`. On a GPU the op, and whatever only it needs, costs nothing.
    With `only_reads` the access is a load, and the report is only a warning.

    ```mlir
    thread.expect %consecutive at %address, "it promised consecutive addresses"
    ```
  }];
  let arguments = (ins I1:$condition, Thread_GlobalPtr:$address,
                       StrAttr:$message, UnitAttr:$only_reads);
  let assemblyFormat = "$condition `at` $address `,` $message attr-dict";
}

def Thread_UserAsmOp : Thread_Op<"user_asm", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "The user's inline PTX";
  let description = [{
    `asm_text` and `constraints` are in LLVM's notation. The verifier refuses
    whatever LLVM's back end would: there is one constraint for each result and
    operand, each names a register class of that value's width, and the text
    mentions only those.

    ```mlir
    %y = thread.user_asm "brev.b32 $0, $1;", "=r,r"(%x) {pure} : (i32) -> i32
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$asm_text,
                       StrAttr:$constraints, UnitAttr:$pure);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $asm_text `,` $constraints `` `(` $inputs `)` attr-dict `:`
    functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}

#endif // TEGULA_DIALECT_THREAD_THREADDEBUGOPS_TD
