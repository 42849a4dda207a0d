// RUN: adlir-opt %s -p skip-zeros | filecheck %s
gpu.module @kernels {
  gpu.func @only_the_global_addition_is_guarded(%term: f32, %sum: !mem.ptr) kernel {
    // CHECK:      %[[MATTERS:.*]] = arith.cmpf une, %term
    // CHECK-NEXT: scf.if %[[MATTERS]]
    // CHECK-NEXT: ad.accumulate %term, %sum
    ad.accumulate %term, %sum : f32
    // CHECK:      mem.alloca
    // CHECK-NEXT: ad.accumulate %term, %own
    %own = mem.alloca "local" "own", 4 : i64
    ad.accumulate %term, %own : f32
    gpu.return
  }
}
