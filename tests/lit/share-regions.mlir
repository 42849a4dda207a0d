// RUN: adlir-opt %s -p 'share-regions{groups="x=y"}' | filecheck %s --check-prefix PLACED
// RUN: adlir-opt %s -p 'share-regions{groups="y=z"}' | filecheck %s --check-prefix MERGED
// RUN: adlir-opt %s -p 'share-regions{groups="x=w"}' | filecheck %s --check-prefix PLAIN
// RUN: not adlir-opt %s -p 'share-regions{groups="x=q"}' 2>&1 | filecheck %s --check-prefix UNKNOWN

// A plain array joins the region of a placed one.
// PLACED:      %[[ADDRESS:.*]] = mem.address %x
// PLACED:      %[[X:.*]] = mem.offset %first, %[[ADDRESS]]
// PLACED:      mem.load %[[X]]
// PLACED:      rt.copy %four from %first[%at_y] to %second[%at_z]
// PLACED:      placements = {{.*}}["x", 0

// MERGED: mem.load %x
// MERGED: rt.copy %four from %first[%at_y] to %first[%at_z]
// MERGED: placements = {{.*}}["z", 0

// PLAIN: mem.load %x
// PLAIN: mem.store %v, %w
// PLAIN: rt.copy %four from %first[%at_y] to %second[%at_z]

// UNKNOWN: 'q' is not a pointer parameter
builtin.module attributes {adlir.format = 1 : i64} {
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (!mem.ptr, !mem.ptr, !mem.ptr, !mem.ptr, !mem.ptr, !mem.ptr) -> (), kernel}> ({
    ^bb0(%w: !mem.ptr, %x: !mem.ptr, %y: !mem.ptr, %z: !mem.ptr, %first: !mem.ptr, %second: !mem.ptr):
      %four = arith.constant 4 : i64
      %v = mem.load %x : f32
      mem.store %v, %w : f32
      %at_y = mem.address %y
      %at_z = mem.address %z
      %ticket = rt.copy %four from %first[%at_y] to %second[%at_z]
      "gpu.return"() : () -> ()
    }) {sym_name = "f", adlir.slots = [
      {name = "w", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "x", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "y", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "z", type = "ptr", size = 4, fields = [["f32", 0, 1]], align = 4},
      {name = "region 0", type = "ptr", size = 1, fields = [], align = 1},
      {name = "region 1", type = "ptr", size = 1, fields = [], align = 1}
    ], adlir.host = {
      regions = 2, placements = [["y", 0, 0, 0], ["z", 1, 0, 1]], kernels = [], variables = []
    }} : () -> ()
  }) : () -> ()
}
