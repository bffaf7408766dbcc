// RUN: tegula-opt %s --carry-offsets --canonicalize | FileCheck %s

!pointers = tensor<8x!tile.ptr<f32>>

// CHECK-LABEL: @pointers
// CHECK-SAME: (%[[START:.*]]: tensor<8x!tile.ptr<f32>>, %{{.*}}: i32)
// CHECK: %[[END:.*]] = scf.for %[[I:.*]] = {{.*}} iter_args(%[[K:.*]] = %c0_i64) -> (i64)
// CHECK:   %[[KS:.*]] = tile.splat %[[K]]
// CHECK:   %[[P:.*]] = tile.addptr %[[START]], %[[KS]]
// CHECK:   tile.load %[[P]]
// CHECK:   %[[WIDE:.*]] = arith.extsi %[[I]] : i32 to i64
// CHECK:   %[[NEXT:.*]] = arith.addi %[[K]], %[[WIDE]]
// CHECK:   scf.yield %[[NEXT]]
// CHECK: %[[ENDS:.*]] = tile.splat %[[END]]
// CHECK: %[[LAST:.*]] = tile.addptr %[[START]], %[[ENDS]]
// CHECK: return %[[LAST]]
func.func @pointers(%start: !pointers, %n: i32) -> !pointers {
  %c1 = arith.constant 1 : i32
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%p = %start) -> !pointers : i32 {
    %x = tile.load %p {is_volatile} : !pointers
    %step = tile.splat %i : tensor<8xi32>
    %next = tile.addptr %p, %step : !pointers, tensor<8xi32>
    scf.yield %next : !pointers
  }
  return %last : !pointers
}

// The offset has the tile's element type, so both wrap alike.
// CHECK-LABEL: @nested_integers
// CHECK: scf.for {{.*}} iter_args(%[[OUTER:.*]] = %c0_i8) -> (i8)
// CHECK:   %[[MOVED:.*]] = scf.for {{.*}} iter_args(%[[INNER:.*]] = %c0_i8) -> (i8)
// CHECK:     arith.addi %[[INNER]], %c100_i8
// CHECK:   %[[SUM:.*]] = arith.addi %[[OUTER]], %[[MOVED]]
// CHECK:   %[[NEXT:.*]] = arith.subi %[[SUM]], %c100_i8
// CHECK:   scf.yield %[[NEXT]]
func.func @nested_integers(%start: tensor<8xi8>, %n: i32) -> tensor<8xi8> {
  %c1 = arith.constant 1 : i32
  %step = arith.constant dense<100> : tensor<8xi8>
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%x = %start) -> tensor<8xi8> : i32 {
    %moved = scf.for %j = %c1 to %n step %c1 iter_args(%y = %x) -> tensor<8xi8> : i32 {
      %next = arith.addi %step, %y : tensor<8xi8>
      scf.yield %next : tensor<8xi8>
    }
    %back = arith.subi %moved, %step : tensor<8xi8>
    scf.yield %back : tensor<8xi8>
  }
  return %last : tensor<8xi8>
}

// Uneven steps, a reflection, and two tiles that swap places.
// CHECK-LABEL: @not_a_uniform_advance
// CHECK: scf.for {{.*}} -> (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, tensor<8xi32>)
func.func @not_a_uniform_advance(%a: tensor<8xi32>, %b: tensor<8xi32>, %n: i32)
    -> (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>) {
  %c1 = arith.constant 1 : i32
  %step = tile.splat %n : tensor<8xi32>
  %r:4 = scf.for %i = %c1 to %n step %c1 iter_args(%w = %a, %x = %a, %y = %a, %z = %b)
      -> (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, tensor<8xi32>) : i32 {
    %0 = arith.addi %w, %b : tensor<8xi32>
    %1 = arith.subi %step, %x : tensor<8xi32>
    %2 = arith.addi %z, %step : tensor<8xi32>
    %3 = arith.addi %y, %step : tensor<8xi32>
    scf.yield %0, %1, %2, %3 : tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, tensor<8xi32>
  }
  return %r#0, %r#1, %r#2 : tensor<8xi32>, tensor<8xi32>, tensor<8xi32>
}

// CHECK-LABEL: @conditional_step
// CHECK: scf.for {{.*}} iter_args(%[[K:.*]] = %c0_i64) -> (i64)
// CHECK:   %[[STEP:.*]] = arith.select %{{.*}}, %c16_i64, %c0_i64
// CHECK:   %[[NEXT:.*]] = arith.addi %[[K]], %[[STEP]]
// CHECK:   scf.yield %[[NEXT]]
func.func @conditional_step(%start: !pointers, %n: i32, %skip: i32) -> !pointers {
  %c1 = arith.constant 1 : i32
  %step = arith.constant dense<16> : tensor<8xi32>
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%p = %start) -> !pointers : i32 {
    %moves = arith.cmpi ne, %i, %skip : i32
    %next = scf.if %moves -> !pointers {
      %moved = tile.addptr %p, %step : !pointers, tensor<8xi32>
      scf.yield %moved : !pointers
    } else {
      scf.yield %p : !pointers
    }
    scf.yield %next : !pointers
  }
  return %last : !pointers
}

// CHECK-LABEL: @counters
// CHECK: scf.for %[[I:[^ ]*]] =
// CHECK: %[[SLOW:.*]] = arith.addi %{{.*}}, %c1_i32
// CHECK: arith.muli %[[I]], %[[SLOW]]
func.func @counters(%first: i32, %n: i32) -> i32 {
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  %before = arith.subi %first, %c4 : i32
  %r:3 = scf.for %i = %first to %n step %c4
      iter_args(%a = %before, %b = %before, %c = %n) -> (i32, i32, i32) : i32 {
    %same = arith.addi %a, %c4 : i32
    %slow = arith.addi %b, %c1 : i32
    %product = arith.muli %same, %slow : i32
    scf.yield %same, %slow, %product : i32, i32, i32
  }
  return %r#2 : i32
}

// CHECK-LABEL: @branches_from_different_tiles
// CHECK: scf.if {{.*}} -> (tensor<8xi32>)
func.func @branches_from_different_tiles(%a: tensor<8xi32>, %b: tensor<8xi32>, %c: i1) -> tensor<8xi32> {
  %step = arith.constant dense<16> : tensor<8xi32>
  %r = scf.if %c -> tensor<8xi32> {
    %moved = arith.addi %a, %step : tensor<8xi32>
    scf.yield %moved : tensor<8xi32>
  } else {
    scf.yield %b : tensor<8xi32>
  }
  return %r : tensor<8xi32>
}
