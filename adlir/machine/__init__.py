"""Runs the device work of a host program, and reverses it within a budget.

The contents of device memory are a map from virtual addresses to blocks, and a block that is shared
is never written again. So a tape entry, a checkpoint and a copy are all references: nothing is
copied to save it, unless a kernel goes on to change it in place.

    machine      what compiled host code calls
    history      the log, its tapes and its checkpoints; `planning` chooses the checkpoints
    operations   the entries of the log; `launches` has those that run kernels
    liveness     which values and which adjoints matter, found backwards along the log
    planes       the map from addresses to blocks; `pool` has the blocks, on the tape's layers
    reversal     the reverse sweep; `activity` says which bytes it has to follow
    bits         reals that are stored as integers, and so can take no adjoint
    recording    writes a `script` of a call's device work, which warm calls replay
"""
