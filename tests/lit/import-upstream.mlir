// The second run of the pass finds the kernels in normal form, and leaves them alone.
// RUN: adlir-opt %s --split-input-file --verify-diagnostics -p import-upstream,import-upstream | filecheck %s

gpu.module @kernels {
  // Only a dynamic extent becomes an argument.
  // CHECK-LABEL: ^bb0(%matrix: !mem.ptr, %matrix_shape0: i64, %i: i64, %j: i64)
  // CHECK-NOT: memref
  // CHECK:     %[[COLUMNS:.*]] = arith.constant 3 : index
  // CHECK:     arith.muli {{.*}}, %[[COLUMNS]]
  // CHECK:     %[[ELEMENT:.*]] = mem.offset %matrix,
  // CHECK:     mem.load %[[ELEMENT]] : f32
  // CHECK-NOT: func.call
  // CHECK:     %[[SINE:.*]] = math.sin
  // CHECK:     mem.atomic "add" %[[SINE]],
  gpu.func @index_and_call(%matrix: memref<?x3xf32>, %i: index, %j: index) kernel {
    %v = memref.load %matrix[%i, %j] : memref<?x3xf32>
    %s = func.call @sine(%v) : (f32) -> f32
    %old = memref.atomic_rmw addf %s, %matrix[%j, %i] : (f32, memref<?x3xf32>) -> f32
    gpu.return
  }

  // CHECK-LABEL: ^bb0(%value: f32)
  // CHECK-DAG: mem.alloca "shared" {{.*}}, 128
  // CHECK-DAG: mem.alloca "local" "own", 16
  // CHECK:     simt.shuffle "xor" %value
  gpu.func @spaces(%value: f32) workgroup(%tile: memref<32xf32, #gpu.address_space<workgroup>>) kernel {
    %own = memref.alloca() : memref<2xf64>
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %theirs, %valid = gpu.shuffle xor %value, %one, %width : f32
    gpu.return
  }

  // What is no kernel stays as it is.
  // CHECK-LABEL: func.func @sine(%angle: f32) -> f32
  func.func @sine(%angle: f32) -> f32 {
    %s = math.sin %angle : f32
    func.return %s : f32
  }
}

// -----

// CHECK: import-upstream.mlir:{{[0-9:]+}} the type {{.*}} a memref must be ranked and contiguous
gpu.module @kernels {
  gpu.func @strided(%x: memref<4xf32, strided<[2]>>) kernel {
    gpu.return
  }
}

// -----

// CHECK: this kind of atomic is not supported
gpu.module @kernels {
  gpu.func @product(%x: memref<f32>, %v: f32) kernel {
    %old = memref.atomic_rmw mulf %v, %x[] : (f32, memref<f32>) -> f32
    gpu.return
  }
}

// -----

// CHECK: 'forever' is recursive or has no definition
gpu.module @kernels {
  gpu.func @recursive() kernel {
    func.call @forever() : () -> ()
    gpu.return
  }
  func.func @forever() {
    func.call @forever() : () -> ()
    func.return
  }
}
