// RUN: adlir-opt %s -p import-upstream,fix-rounding -o %t.mlir
// RUN: filecheck %s --input-file %t.mlir
// RUN: filecheck %s --input-file %t.mlir --check-prefix FIXED

// The back end is left no freedom.
// FIXED-NOT: contract
// FIXED:     func.return

gpu.module @kernels {
  // CHECK-LABEL: ^bb0(%fused:
  // CHECK: %[[SUM:.*]] = math.fma %a, %b, %c
  // CHECK: mem.store %[[SUM]], %fused
  gpu.func @sum(%fused: memref<f32>, %a: f32, %b: f32, %c: f32) kernel {
    %p = arith.mulf %a, %b fastmath<contract> : f32
    %s = arith.addf %c, %p fastmath<contract> : f32
    memref.store %s, %fused[] : memref<f32>
    gpu.return
  }

  // CHECK-LABEL: ^bb0(%subtracted:
  // CHECK: %[[MINUS_A:.*]] = arith.negf %a
  // CHECK: math.fma %[[MINUS_A]], %b, %c
  // CHECK: %[[MINUS_C:.*]] = arith.negf %c
  // CHECK: math.fma %a, %b, %[[MINUS_C]]
  gpu.func @differences(%subtracted: memref<f32>, %a: f32, %b: f32, %c: f32) kernel {
    %p = arith.mulf %a, %b fastmath<contract> : f32
    %s = arith.subf %c, %p fastmath<contract> : f32
    %t = arith.subf %p, %c fastmath<contract> : f32
    %u = arith.divf %s, %t : f32
    memref.store %u, %subtracted[] : memref<f32>
    gpu.return
  }

  // CHECK-LABEL: ^bb0(%forbidden:
  // CHECK-NOT: math.fma
  // CHECK:     gpu.return
  gpu.func @both_must_allow_it(%forbidden: memref<f32>, %a: f32, %b: f32, %c: f32) kernel {
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %p, %c fastmath<contract> : f32
    %q = arith.mulf %s, %b fastmath<contract> : f32
    %t = arith.addf %q, %c : f32
    memref.store %t, %forbidden[] : memref<f32>
    gpu.return
  }

  // CHECK-LABEL: ^bb0(%reused:
  // CHECK-NOT: math.fma
  // CHECK:     gpu.return
  gpu.func @the_rounded_product_is_seen(%reused: memref<f32>, %a: f32, %b: f32, %c: f32) kernel {
    %p = arith.mulf %a, %b fastmath<contract> : f32
    %s = arith.addf %p, %c fastmath<contract> : f32
    %t = arith.divf %s, %p : f32
    memref.store %t, %reused[] : memref<f32>
    gpu.return
  }
}
