"""Every pass, by its name."""

from xdsl.passes import ModulePass

from adlir.passes.activity_analysis import ActivityAnalysisPass
from adlir.passes.atomic_to_plain import AtomicToPlainPass
from adlir.passes.check_bounds import CheckBoundsPass
from adlir.passes.checkpoint_loops import CheckpointLoopsPass
from adlir.passes.coarsen import CoarsenPass
from adlir.passes.converge import ConvergePass
from adlir.passes.detect_sparsity import DetectSparsityPass
from adlir.passes.drop_diagnostics import DropDiagnosticsPass
from adlir.passes.emit.lower_simt import LowerSimtPass
from adlir.passes.emit.nvvm import EmitNvvmPass
from adlir.passes.find_footprints import FindFootprintsPass
from adlir.passes.fix_order import FixOrderPass
from adlir.passes.fix_rounding import FixRoundingPass
from adlir.passes.fold_arguments import FoldArgumentsPass
from adlir.passes.forward_diff import ForwardDiffPass
from adlir.passes.fuse_sweeps import FuseSweepsPass
from adlir.passes.hoist_divisions import HoistDivisionsPass
from adlir.passes.hoist_guards import HoistGuardsPass
from adlir.passes.hoist_loads import HoistLoadsPass
from adlir.passes.import_upstream import ImportUpstreamPass
from adlir.passes.in_place import InPlacePass
from adlir.passes.lower_tape import LowerTapePass
from adlir.passes.narrow_buffers import NarrowBuffersPass
from adlir.passes.reduce_atomics import ReduceAtomicsPass
from adlir.passes.regrid import RegridPass
from adlir.passes.rematerialize import RematerializePass
from adlir.passes.reverse_diff import ReverseDiffPass
from adlir.passes.round_derivatives import RoundDerivativesPass
from adlir.passes.scalarize import ScalarizePass
from adlir.passes.scatter_to_gather import ScatterToGatherPass
from adlir.passes.share_regions import ShareRegionsPass
from adlir.passes.simplify import SimplifyPass
from adlir.passes.specialize import SpecializePass
from adlir.passes.split_loop import SplitLoopPass
from adlir.passes.tabulate import TabulatePass
from adlir.passes.to_be_recorded import ToBeRecordedPass
from adlir.passes.trace_dependences import TraceDependencesPass
from adlir.passes.unroll import UnrollPass

_ALL: tuple[type[ModulePass], ...] = (
    ImportUpstreamPass,
    ShareRegionsPass,
    SpecializePass,
    DropDiagnosticsPass,
    SimplifyPass,
    FoldArgumentsPass,
    ScalarizePass,
    FixRoundingPass,
    CheckBoundsPass,
    FindFootprintsPass,
    ConvergePass,
    ActivityAnalysisPass,
    DetectSparsityPass,
    TraceDependencesPass,
    ForwardDiffPass,
    ReverseDiffPass,
    InPlacePass,
    ToBeRecordedPass,
    AtomicToPlainPass,
    FuseSweepsPass,
    CheckpointLoopsPass,
    ScatterToGatherPass,
    RegridPass,
    UnrollPass,
    TabulatePass,
    SplitLoopPass,
    ReduceAtomicsPass,
    CoarsenPass,
    HoistGuardsPass,
    HoistDivisionsPass,
    HoistLoadsPass,
    LowerTapePass,
    FixOrderPass,
    NarrowBuffersPass,
    RoundDerivativesPass,
    RematerializePass,
    EmitNvvmPass,
    LowerSimtPass,
)
PASSES = {kind.name: kind for kind in _ALL}
