// A sum that only decides whether a term counts cannot be shared out: each part would add the term.
// RUN: adlir-opt %s -p 'specialize{block=32 grid=1},split-loop' | filecheck %s

// CHECK-NOT: share this loop out
// CHECK:     gpu.return
builtin.module attributes {adlir.format = 1 : i64} {
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (!mem.ptr) -> (), kernel}> ({
    ^bb0(%y: !mem.ptr):
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %end = arith.constant 100000 : i64
      %term = arith.constant 2.0 : f32
      %sum = scf.for %k = %zero to %end step %one iter_args(%s = %term) -> (f32) : i64 {
        %v = arith.sitofp %k : i64 to f32
        %next = arith.addf %s, %v : f32
        scf.yield %next : f32
      }
      %guarded = ad.unless_zero %sum, %term : f32, f32 -> f32
      ad.accumulate %guarded, %y : f32
      "gpu.return"() : () -> ()
    }) {sym_name = "k", adlir.slots = [{name = "y", type = "ptr", size = 4 : i64, fields = [["f32", 0 : i64, 1 : i64]], align = 4 : i64}]} : () -> ()
  }) : () -> ()
}
