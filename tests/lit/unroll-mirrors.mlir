// A reverse loop is unrolled only if its counter does no more than name the forward iteration.
// Unrolled like any other loop, it would take the saved values in the wrong order.
// RUN: adlir-opt %s -p 'specialize{block=32 grid=8},unroll' | filecheck %s

// CHECK: scf.for
// CHECK: ad.save
// CHECK: scf.for
// CHECK: ad.restore
builtin.module attributes {adlir.format = 1 : i64} {
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (!mem.ptr) -> (), kernel}> ({
    ^bb0(%y: !mem.ptr):
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %last = arith.constant 3 : i64
      %four = arith.constant 4 : i64
      %width = arith.constant 128 : i64
      %tape = ad.tape [1 : i64]
      %id = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %t = arith.index_cast %id : index to i64
      %column = arith.muli %t, %four : i64
      %mine = mem.offset %y, %column
      scf.for %c = %zero to %four step %one : i64 {
        %v = arith.sitofp %c : i64 to f32
        ad.save %v, %tape[%c] : f32
      } {ad.forward = 1 : i64}
      scf.for %k = %zero to %four step %one : i64 {
        %c = arith.subi %last, %k : i64
        %v = ad.restore %tape[%c] : f32
        %row = arith.muli %k, %width : i64
        %p = mem.offset %mine, %row
        ad.accumulate %v, %p : f32
      } {ad.reverse = 1 : i64}
      "gpu.return"() : () -> ()
    }) {sym_name = "k", adlir.slots = [{name = "y", type = "ptr", size = 4 : i64, fields = [["f32", 0 : i64, 1 : i64]], align = 4 : i64}]} : () -> ()
  }) : () -> ()
}
