"""One launch of a kernel in a host program: what it touches, and how to run it and its derivatives.

A `Launcher` gives the `Shape` of a launch, which holds no address and so serves many. A shape
divides what the pointers reach into `Window`s, and makes the forward, tangent and adjoint runs.

Everything is numbered by the kernel's slots, and a window goes by the number of one of its
pointers. A run takes `words`, one for each slot: an integer as a signed number, a real as its bits,
and for a window the address at which its first byte is now. No other pointer's word is looked at.
Windows need not lie where they did, but each address must keep its remainder modulo 16, and that
of a derivative must share it.
"""
