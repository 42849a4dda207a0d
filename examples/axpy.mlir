// y[i] += a * sin(x[i]), written by hand in upstream dialects.
gpu.module @kernels {
  gpu.func @axpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) kernel {
    %zero = arith.constant 0 : index
    %n = memref.dim %x, %zero : memref<?xf32>
    %i = gpu.global_id x
    %inside = arith.cmpi slt, %i, %n : index
    scf.if %inside {
      %v = memref.load %x[%i] : memref<?xf32>
      %old = memref.load %y[%i] : memref<?xf32>
      %sine = math.sin %v : f32
      %term = arith.mulf %a, %sine : f32
      %new = arith.addf %old, %term : f32
      memref.store %new, %y[%i] : memref<?xf32>
    }
    gpu.return
  }
}
