"""Where a derivative keeps what its reverse sweep needs: the device, then the host, then a disk.

A `Store` hands out device blocks from its `Heap`, and spills them over a `Link` to its `Shelf`,
whose oldest slabs move on to a `Disk`. The `Stack` of compiled host code uses the same layers.
"""
