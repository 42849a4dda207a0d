"""Addresses as mixed-radix numbers, whose digits are thread indices and loop counters.

`algebra` has the numbers, `forms` finds them in a kernel, `ranges` bounds them at a point in the
kernel, and `proofs` says which threads touch which addresses. `cases` and `rotations` take borders
apart, and `enumeration` tries all the addresses of a small block.

Sizes stay symbols throughout, so a
proof ends in conditions on the launch, which the host checks.
"""
