// RUN: adlir-opt %s -p 'import-upstream,specialize{block=48 grid=7 values="n=100"},simplify' | filecheck %s
// RUN: adlir-opt %s -p 'import-upstream,specialize{same="x=y"}' | filecheck %s --check-prefix SAME
// RUN: adlir-opt %s -p 'import-upstream,specialize{overlap="x=y"}' | filecheck %s --check-prefix OVERLAP
// RUN: not adlir-opt %s -p 'import-upstream,specialize{same="x=n"}' 2>&1 | filecheck %s --check-prefix BAD
// RUN: adlir-opt %s -p 'specialize{general=true},reverse-diff,atomic-to-plain' | filecheck %s --check-prefix GENERAL

// Only the three extents of the block are assumed.
// GENERAL:     func.func
// GENERAL-COUNT-3: host.assume
// GENERAL-NOT: host.assume

// The block is fixed, and checked at each call. The grid and the scalars are only an example.
// CHECK:     %[[WIDTH:.*]] = arith.constant 48 : index
// CHECK-NOT: gpu.block_dim
// CHECK:     %[[BLOCKS:.*]] = "gpu.grid_dim"
// CHECK:     arith.muli %[[BLOCKS]], %[[WIDTH]]
// CHECK:     adlir.example = {{.*}}gridDim.x = 7{{.*}}n = 100
// CHECK-NOT: "gridDim_x ==
// CHECK:     %[[HOLDS:.*]] = host.formula "blockDim_x == 48"
// CHECK:     host.assume %[[HOLDS]]
// CHECK-NOT: {{"(gridDim_x|n) ==}}
// CHECK:     gpu.launch_func

// SAME: mem.load %x
// SAME: mem.store {{.*}}, %x

// OVERLAP: %[[DERIVED:.*]] = mem.offset %x,
// OVERLAP: mem.store {{.*}}, %[[DERIVED]]

// BAD: 'n' is not a pointer parameter
gpu.module @kernels {
  gpu.func @k(%x: memref<i32>, %y: memref<i32>, %n: i32) kernel {
    %width = gpu.block_dim x
    %blocks = gpu.grid_dim x
    %threads = arith.muli %blocks, %width : index
    %count = arith.index_cast %threads : index to i32
    %old = memref.load %x[] : memref<i32>
    %more = arith.addi %old, %count : i32
    %new = arith.addi %more, %n : i32
    memref.store %new, %y[] : memref<i32>
    gpu.return
  }
}
