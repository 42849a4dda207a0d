// A host function as the front end gives it. It stands for:
//
//   float example(const float* x, float* d, float a, int n) {   // d is on the device
//     float* h = (float*)malloc(4 * n);
//     for (int i = 0; i < n; i++) h[i] = sinf(x[i]);
//     cudaMemcpy(d, h, 4 * n, cudaMemcpyHostToDevice);
//     cudaMemset(d, 0, 4);
//     scale<<<1, n>>>(d, a);
//     cudaMemcpy(h, d + 1, 4, cudaMemcpyDeviceToHost);
//     float r = h[0];
//     free(h);
//     if (n < 2) abort();
//     return r * r;
//   }
//
// RUN: adlir-opt %s | adlir-opt | filecheck %s
// CHECK: rt.allocate "host" %bytes in %heap
// CHECK: rt.copy %bytes from %heap[%h] to %device[%address]
// CHECK: rt.fill %four of %byte to %device[%address]
// CHECK: rt.launch 0 : i64 on {{.*}}(%address, %a : i64, f32) in [%device]
// CHECK: rt.release "host" %heap[%h]
// CHECK: rt.fail "abort was called"
builtin.module attributes {adlir.format = 1 : i64} {
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (!mem.ptr, !mem.ptr, f32, i32, !mem.ptr, !mem.ptr, !mem.ptr) -> (), kernel}> ({
    ^bb0(%x: !mem.ptr, %d: !mem.ptr, %a: f32, %n: i32, %return: !mem.ptr, %heap: !mem.ptr, %device: !mem.ptr):
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %two = arith.constant 2 : i64
      %four = arith.constant 4 : i64
      %byte = arith.constant 0 : i8
      %address = mem.address %d
      %count = arith.extsi %n : i32 to i64
      %bytes = arith.muli %count, %four : i64
      %h = rt.allocate "host" %bytes in %heap
      scf.for %i = %zero to %count step %one : i64 {
        %at = arith.muli %i, %four : i64
        %from = mem.offset %x, %at
        %v = mem.load %from : f32
        %s = math.sin %v : f32
        %element = arith.addi %h, %at : i64
        %to = mem.offset %heap, %element
        mem.store %s, %to : f32
      }
      %up = rt.copy %bytes from %heap[%h] to %device[%address]
      %filled = rt.fill %four of %byte to %device[%address]
      %launched = rt.launch 0 : i64 on [%one, %one, %one, %count, %one, %one, %zero] (%address, %a : i64, f32) in [%device]
      %second = arith.addi %address, %four : i64
      %down = rt.copy %four from %device[%second] to %heap[%h]
      %first = mem.offset %heap, %h
      %r = mem.load %first : f32
      rt.release "host" %heap[%h]
      %few = arith.cmpi slt, %count, %two : i64
      scf.if %few {
        rt.fail "abort was called"
      } else {
      }
      %square = arith.mulf %r, %r : f32
      mem.store %square, %return : f32
      "gpu.return"() : () -> ()
    }) {sym_name = "example", adlir.slots = [
      {name = "x", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "d", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "a", type = "f32"},
      {name = "n", type = "i32"},
      {name = "return", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "region 0", type = "ptr", size = 1, fields = [], align = 1},
      {name = "region 1", type = "ptr", size = 1, fields = [], align = 1}
    ], adlir.host = {
      regions = 2, placements = [["d", 1, 0, 1]], kernels = [["scale", "_Z5scalePff"]], variables = []
    }} : () -> ()
  }) : () -> ()
}
