// RUN: adlir-opt %s --split-input-file -p lower-simt -t llvm | filecheck %s

// An access to a region is checked against the tags. A plain array has its bounds, and no tags.
// CHECK-LABEL: define ptr @adlir_checked
// CHECK:       call i32 @adlir_host_allocate
// CHECK:       icmp sle i64
// CHECK-NOT:   and i32
// CHECK:       load float
// CHECK:       and i32 %{{.*}}, 16843009
// CHECK-NOT:   store i32
// CHECK:       store float
// CHECK:       call i32 @adlir_host_release
"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (!mem.ptr, i64, !mem.ptr) -> (), kernel}> ({
  ^bb0(%x: !mem.ptr, %n: i64, %heap: !mem.ptr):
    %h = rt.allocate "host" %n in %heap
    %v = mem.load %x : f32
    %to = mem.offset %heap, %h
    mem.store %v, %to : f32
    rt.release "host" %heap[%h]
    "gpu.return"() : () -> ()
  }) {sym_name = "checked", adlir.slots = [
    {name = "x", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
    {name = "n", type = "i64"},
    {name = "region 0", type = "ptr", size = 1, fields = [], align = 1}
  ], adlir.host = {regions = 1, placements = [], kernels = [], variables = []}} : () -> ()
}) : () -> ()

// -----

// A store says that it leaves a real only if something asks, as an active copy does.
// CHECK-LABEL: define ptr @adlir_tagged
// CHECK:       store i32 218959119
// CHECK-NEXT:  store float
// CHECK:       call i32 @adlir_host_copy
"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (f32, i64, !mem.ptr) -> (), kernel}> ({
  ^bb0(%v: f32, %n: i64, %heap: !mem.ptr):
    %h = rt.allocate "host" %n in %heap
    %d = rt.allocate "device" %n in %heap
    %to = mem.offset %heap, %h
    mem.store %v, %to : f32
    %up = rt.copy %n from %heap[%h] to %heap[%d] active
    "gpu.return"() : () -> ()
  }) {sym_name = "tagged", adlir.slots = [
    {name = "v", type = "f32"},
    {name = "n", type = "i64"},
    {name = "region 0", type = "ptr", size = 1, fields = [], align = 1}
  ], adlir.host = {regions = 1, placements = [], kernels = [], variables = []}} : () -> ()
}) : () -> ()

// -----

// A long loop looks for Ctrl-C, and a brief one does not. Only the end of a slab calls out.
// CHECK-LABEL: define ptr @adlir_loops
// CHECK:       call i32 @adlir_host_ask(ptr %thread, i32 -2)
// CHECK:       store i64
// CHECK-NOT:   @adlir_host_poll
// CHECK:       call i32 @adlir_host_ask(ptr %thread, i32 -3)
// CHECK:       call i32 @adlir_host_poll
"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (i64) -> (), kernel}> ({
  ^bb0(%n: i64):
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %four = arith.constant 4 : i64
    scf.for %i = %zero to %four step %one : i64 {
      rt.push %i : i64
    }
    scf.for %i = %zero to %n step %one : i64 {
      %k = rt.pop : i64
    }
    "gpu.return"() : () -> ()
  }) {sym_name = "loops", adlir.slots = [{name = "n", type = "i64"}],
    adlir.host = {regions = 0, placements = [], kernels = [], variables = []}} : () -> ()
}) : () -> ()
