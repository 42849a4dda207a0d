// Every operation of adlir's dialects, through the custom syntax, the generic one, and locations.
// RUN: adlir-opt %s --print-op-generic | adlir-opt --print-debuginfo | adlir-opt | filecheck %s

// CHECK: func.func @all(%p: !mem.ptr, %outer: !ad.tape,
func.func @all(%p: !mem.ptr, %outer: !ad.tape, %x: f32, %n: i64, %i: i32, %mask: i32, %vote: i1) {
  // CHECK-NEXT: %local = mem.alloca "local" "own", 16 : i64
  %local = mem.alloca "local" "own", 16 : i64
  // CHECK-NEXT: %dynamic = mem.dynamic_shared "tile" at %n
  %dynamic = mem.dynamic_shared "tile" at %n
  // CHECK-NEXT: %table = mem.table "one" = "0000803f"
  %table = mem.table "one" = "0000803f"
  // CHECK-NEXT: %null = mem.null
  %null = mem.null
  // CHECK-NEXT: %next = mem.offset %p, %n
  %next = mem.offset %p, %n
  // CHECK-NEXT: %bounded = mem.offset %local, %n at_most 12 : i64
  %bounded = mem.offset %local, %n at_most 12 : i64
  // CHECK-NEXT: %address = mem.address %p
  %address = mem.address %p
  // CHECK-NEXT: %plain = mem.load %p : f32
  %plain = mem.load %p : f32
  // CHECK-NEXT: %flagged = mem.load %p align 16 : i64 volatile : f32
  %flagged = mem.load %p align 16 : i64 volatile : f32
  // CHECK-NEXT: mem.store %x, %p : f32
  mem.store %x, %p : f32
  // CHECK-NEXT: mem.store %x, %p align 16 : i64 volatile : f32
  mem.store %x, %p align 16 : i64 volatile : f32
  // CHECK-NEXT: %old = mem.atomic "add" %x, %p : f32 -> f32
  %old = mem.atomic "add" %x, %p : f32 -> f32
  // CHECK-NEXT: %seen = mem.compare_swap %i, %mask, %p : i32, i32 -> i32
  %seen = mem.compare_swap %i, %mask, %p : i32, i32 -> i32
  // CHECK-NEXT: mem.clear %local, %n
  mem.clear %local, %n

  // CHECK-NEXT: %theirs = simt.shuffle "down" %x, %i width %i mask %mask : f32 -> f32
  %theirs = simt.shuffle "down" %x, %i width %i mask %mask : f32 -> f32
  // CHECK-NEXT: %votes = simt.ballot %vote mask %mask
  %votes = simt.ballot %vote mask %mask
  // CHECK-NEXT: simt.warp_barrier %mask
  simt.warp_barrier %mask
  // CHECK-NEXT: %active = simt.active_mask
  %active = simt.active_mask
  // CHECK-NEXT: %count = simt.barrier_count %vote
  %count = simt.barrier_count %vote
  // CHECK-NEXT: simt.fence "device"
  simt.fence "device"
  // CHECK-NEXT: simt.trap "out of range"
  simt.trap "out of range"
  // CHECK-NEXT: simt.trap "an assertion failed" assertion
  simt.trap "an assertion failed" assertion
  // CHECK-NEXT: simt.print "%d of %d", %i, %count : i32, i32
  simt.print "%d of %d", %i, %count : i32, i32
  // CHECK-NEXT: simt.print "done"
  simt.print "done"
  // CHECK-NEXT: %length = simt.math "hypot"(%x, %plain) : (f32, f32) -> f32
  %length = simt.math "hypot"(%x, %plain) : (f32, f32) -> f32
  // CHECK-NEXT: simt.blocks %i, %count, %mask {
  simt.blocks %i, %count, %mask {
  // CHECK-NEXT: simt.end
    simt.end
  // CHECK-NEXT: }
  }

  // CHECK-NEXT: ad.accumulate %x, %p align 16 : i64 : f32
  ad.accumulate %x, %p align 16 : i64 : f32
  // CHECK-NEXT: %adjoint = ad.take %p : f32
  %adjoint = ad.take %p : f32
  // CHECK-NEXT: %guarded = ad.unless_zero %adjoint, %x : f32, f32 -> f32
  %guarded = ad.unless_zero %adjoint, %x : f32, f32 -> f32
  // CHECK-NEXT: %steep = ad.unless_zero %adjoint, %x singular : f32, f32 -> f32
  %steep = ad.unless_zero %adjoint, %x singular : f32, f32 -> f32
  // CHECK-NEXT: %tape = ad.tape [0 : i64, 1 : i64]
  %tape = ad.tape [0 : i64, 1 : i64]
  // CHECK-NEXT: %single = ad.tape []
  %single = ad.tape []
  // CHECK-NEXT: %stack = ad.tape [] slots 16 : i64 words 3 : i64
  %stack = ad.tape [] slots 16 : i64 words 3 : i64
  // CHECK-NEXT: %scale = ad.scale
  %scale = ad.scale
  // CHECK-NEXT: ad.save %x, %tape[%n, %address] : f32
  ad.save %x, %tape[%n, %address] : f32
  // CHECK-NEXT: ad.save %x, %single[] : f32
  ad.save %x, %single[] : f32
  // CHECK-NEXT: %restored = ad.restore %tape[%n, %address] : f32
  %restored = ad.restore %tape[%n, %address] : f32
  // CHECK-NEXT: %trips = ad.trips %i to %count step %mask : i32, i32, i32
  %trips = ad.trips %i to %count step %mask : i32, i32, i32
  // CHECK-NEXT: %recorded = ad.recorded %trips of 1 : i64
  %recorded = ad.recorded %trips of 1 : i64
  // CHECK-NEXT: %stopped = ad.stop %x : f32 -> f32
  %stopped = ad.stop %x : f32 -> f32
  // CHECK-NEXT: %first = ad.stop %x once : f32 -> f32
  %first = ad.stop %x once : f32 -> f32
  // CHECK-NEXT: %call = ad.call "f"
  %call = ad.call "f"
  // CHECK-NEXT: %port = ad.port %call : f32
  %port = ad.port %call : f32
  // CHECK-NEXT: %rule = ad.rule "vjp" of %call
  %rule = ad.rule "vjp" of %call
  // CHECK-NEXT: %given = ad.derivative %port : f32 -> f32
  %given = ad.derivative %port : f32 -> f32
  // CHECK-NEXT: ad.uncovered %plain : f32
  ad.uncovered %plain : f32
  // CHECK-NEXT: ad.give %given to %x : f32, f32
  ad.give %given to %x : f32, f32
  // CHECK-NEXT: %hidden = ad.opaque %x in "f" : f32 -> f32
  %hidden = ad.opaque %x in "f" : f32 -> f32
  // CHECK-NEXT: %tied = ad.attach %x, %port : f32, f32 -> f32
  %tied = ad.attach %x, %port : f32, f32 -> f32
  // CHECK-NEXT: %brief = ad.attach %x, %port once : f32, f32 -> f32
  %brief = ad.attach %x, %port once : f32, f32 -> f32

  // CHECK-NEXT: %turned = ptx.asm "brev.b32" in "brev.b32 $0, $1;"(%i) 0 : i64 of [i32] : (i32) -> i32
  %turned = ptx.asm "brev.b32" in "brev.b32 $0, $1;"(%i) 0 : i64 of [i32] : (i32) -> i32

  // CHECK-NEXT: %size = host.size %p
  %size = host.size %p
  // CHECK-NEXT: %fits = host.formula "4 * n <= size"(%n, %size) : (i64, i64) -> i64
  %fits = host.formula "4 * n <= size"(%n, %size) : (i64, i64) -> i64
  // CHECK-NEXT: %fixed = host.formula "256"() : () -> i32
  %fixed = host.formula "256"() : () -> i32
  // CHECK-NEXT: host.assume %fits
  host.assume %fits
  // CHECK-NEXT: host.require %fits or "too small"
  host.require %fits or "too small"
  // CHECK-NEXT: %threads = host.device "threads"
  %threads = host.device "threads"
  // CHECK-NEXT: %bare = host.alloc "tape", %size
  %bare = host.alloc "tape", %size
  // CHECK-NEXT: %zeros = host.zeros "gradient of x", %size
  %zeros = host.zeros "gradient of x", %size
  // CHECK-NEXT: %copy = host.clone "y", %p
  %copy = host.clone "y", %p
  // CHECK-NEXT: %guess, %report = host.capacity
  %guess, %report = host.capacity
  // CHECK-NEXT: host.code "nvvm" {k = {shared = 0 : i64}} ["define void @k() {", "}"]
  host.code "nvvm" {k = {shared = 0 : i64}} ["define void @k() {", "}"]
  func.return
}

// CHECK: func.func @requests
func.func @requests(%p: !mem.ptr, %x: f32, %n: i64, %byte: i8) {
  // CHECK-NEXT: %heap = rt.allocate "host" %n in %p
  %heap = rt.allocate "host" %n in %p
  // CHECK-NEXT: %stack = rt.allocate "stack" %n in %p tangent
  %stack = rt.allocate "stack" %n in %p tangent
  // CHECK-NEXT: rt.release "device" %p[%n]
  rt.release "device" %p[%n]
  // CHECK-NEXT: %symbol = rt.symbol 0 : i64 in %p
  %symbol = rt.symbol 0 : i64 in %p
  // CHECK-NEXT: %copied = rt.copy %n from %p[%heap] to %p[%symbol]
  %copied = rt.copy %n from %p[%heap] to %p[%symbol]
  // CHECK-NEXT: %moved = rt.copy %n from %p[%heap] to %p[%stack] active tangent
  %moved = rt.copy %n from %p[%heap] to %p[%stack] active tangent
  // CHECK-NEXT: %filled = rt.fill %n of %byte to %p[%heap]
  %filled = rt.fill %n of %byte to %p[%heap]
  // CHECK-NEXT: %bare = rt.launch 1 : i64 on [%n, %n, %n, %n, %n, %n, %n] () in []
  %bare = rt.launch 1 : i64 on [%n, %n, %n, %n, %n, %n, %n] () in []
  // CHECK-NEXT: %full = rt.launch 0 : i64 on [%n, %n, %n, %n, %n, %n, %n] (%n, %x : i64, f32) in [%p] active [1 : i64] along %x : f32 tangent
  %full = rt.launch 0 : i64 on [%n, %n, %n, %n, %n, %n, %n] (%n, %x : i64, f32) in [%p] active [1 : i64] along %x : f32 tangent
  // CHECK-NEXT: rt.reverse_allocate %n at %p[%heap]
  rt.reverse_allocate %n at %p[%heap]
  // CHECK-NEXT: rt.reverse_copy %moved, %n from %p[%heap] to %p[%stack]
  rt.reverse_copy %moved, %n from %p[%heap] to %p[%stack]
  // CHECK-NEXT: rt.reverse_fill %filled, %n to %p[%heap]
  rt.reverse_fill %filled, %n to %p[%heap]
  // CHECK-NEXT: rt.reverse_launch %bare in []
  rt.reverse_launch %bare in []
  // CHECK-NEXT: %adjoint, %change = rt.reverse_launch %full in [%p] tangent : f32, f32
  %adjoint, %change = rt.reverse_launch %full in [%p] tangent : f32, f32
  // CHECK-NEXT: rt.expect i64 at %p[%heap]
  rt.expect i64 at %p[%heap]
  // CHECK-NEXT: rt.fail "abort was called"
  rt.fail "abort was called"
  // CHECK-NEXT: rt.push %n, %x as 0 : i64 : i64, f32
  rt.push %n, %x as 0 : i64 : i64, f32
  // CHECK-NEXT: %first, %second = rt.pop as 0 : i64 : i64, f32
  %first, %second = rt.pop as 0 : i64 : i64, f32
  func.return
}
