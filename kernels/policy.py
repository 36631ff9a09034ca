"""Every threshold that chooses how work runs, with its reason. `docs/architecture.md` lists the ways.

A choice that changes messages or bits follows from operations and global sizes alone, so that all ranks make it alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from threading import get_ident

from .operations import DType
from .settings import Settings

UNLIMITED = 1 << 62
CLOSED = -1  # `limits.at_once` before the first array

# NumPy at once, or the window

SMALL = 1 << 15  # elements: no kernel would repay the recording of such work
MOST_OPERANDS = 4  # times the size of small work, for all operands of one call together
PRODUCT_REACH = 8  # times that size for a product's operands: BLAS does a recorded one too
MOST_JOINED = 24  # small operations in a row that join the window; a longer run is quicker through NumPy
HOST_INDICES = 1 << 16  # host indices up to this count are checked and combined there

# A kernel, or what stands in for it. Work counts points times passes over them: some billions a second.


class Way(IntEnum):
    """What runs a group. The stand-in has the kernel's bits, so the cache and the clock may choose between them."""

    KERNEL, STAND_IN, NUMPY = 1, 2, 3


WORTH_A_LOOK = 1 << 21  # finding a kernel in the cache takes some milliseconds
WORTH_A_COMPILE = 1 << 23  # in the background
LEAST_POINTS = 4096  # what the calls of NumPy alone count for
FUNCTION_PASSES = 8  # what `sin` or a complex product counts for
WARM_LAUNCHES = 8  # of a stand-in on a GPU, after which its kernel is worth a run of nvcc

# Whole or sharded, for small work on several ranks

ACCESS_POINTS = 1 << 19  # that a rank computes in the time of one small access to a sharded array
NEW_SLICE_POINTS, REPEATED_SLICE_POINTS = 1 << 17, 1 << 13  # the same, for one that joins the window
MOST_EDGE_WORK = 128  # small operations between two large ones, as on the edges of a lattice of many directions
GATHER_POINTS = 8  # that it computes in the time that gathering one point takes
# An array past this size costs each rank real memory when it is whole, so one walk through its slabs must not do that.
COSTLY_WHOLE, COSTLY_GATHER_POINTS = 1 << 20, 128

# When the window runs

WINDOW_LENGTHS = (512, 64, 16)  # operations: a loop whose turns differ repeats only short windows
MODEST_POINTS = 1 << 18  # larger work outweighs its planning and may be blocked, so its windows stay long
PLANNING_PATIENCE = 3000  # operations planned anew, after which windows get shorter
PLANNING_RELIEF = 8  # so many repeated operations make up for one that is planned
LENGTH_TRIALS = (1 << 16, 1 << 20)  # operations in short windows until long ones are tried again: at first, at most
MOST_HELD = 16 << 20  # bytes a rank, of new arrays that only the window may be keeping alive
LARGEST_FORMULA = 16  # operations on pending scalars that a kernel works out for itself
_PENDING_ON_DEVICE = 1 << 22  # points: a larger reduction takes the device longer than a flush takes the host
_WORTH_A_FLUSH = 1 << 20  # elements a rank, whose moving costs more than running the window to learn their layout
INDEX_PARTS = 8  # of one index array that a GPU checks singly, each with a wait, before it checks the whole

# What is kept beyond NumPy's peak

PLAN_BYTES = 28 << 20  # a rank's trie, schedules, formulas and bindings together
TRANSLATION_BYTES = 8 << 20  # the C++ of its kernels
MASK_BYTES, LEAST_MASKS = 4 << 20, 4  # of masks and their positions, on each rank; those that stay in any case
GROUPING_BYTES, LEAST_GROUPINGS = 32 << 20, 4  # the same, of the sorted indices that a GPU keeps for `ufunc.at`
INTERMEDIATE_BYTES = 8 << 20  # of one product within `einsum`, unless an operand or the result is larger
# Fusion may keep so many more of its largest intermediates than NumPy would, or so many bytes if that is more.
MOST_WAITING, WAITING_BYTES = 3, 4 << 20

# Replaying a fused function, or running it

MOST_SIGNATURES = 64  # whose recordings are kept
MOST_OWNING = 4  # of those, with an argument that allows no weak reference, and so stays alive with its arrays
MOST_RECORDINGS = 8  # of one signature: a value that has changed so often will go on changing
MOST_MISSES = 2 * MOST_SIGNATURES  # calls in a row that no earlier recording serves; each of them costs a flush
MOST_WATCHED_ITEMS = 4096  # of one list or dict, since each call compares them all

# Compiling a Python loop. Work counts Python's operations on numbers, of about 50 ns each.

CALL_WORK, ELEMENTS_AN_OPERATION = 14, 200  # a call on arrays counts for so many, and for one more at so many elements
LOOP_LOOK = 100_000  # from which a loop is typed, which takes some milliseconds
LOOP_COMPILE, LINE_COMPILE, INNER_COMPILE = 1_600_000, 1000, 1200  # a compile; each line and each pair of its loops
PAST, INNER_PAST = 3.0, 0.25  # what earlier entries count for; within a loop that may be compiled with this one
LOOP_LOOKS, LOOP_PATIENCE = 4, 4  # a loop is typed in vain so often, each time after so many times the work
LOOP_VARIANTS = 6  # compiles of one loop, for other types or after a wrong guess
LOOP_ENTRY, LOOP_EXIT = 600, 2500  # to enter a nest; to have Python finish one of its turns
COUNTED_ENTRY = 64  # of so many entries that are too short for a nest, one is counted turn by turn
LOOP_CREDIT = 100_000  # by which exits may cost more than the nest saves, before the loop is left to Python
LOOP_REPLAYED = 2000  # `fuse` unrolls no longer loop, which may do better compiled
DEVICE_SLOWNESS, COPIED_FOR_AN_OPERATION = 16, 100  # of small work on a GPU; bytes that go to the host and back
LOOP_PAUSE, LONG_TURN = 1 << 26, 1 << 30  # after which a nest stops for signal handlers: between turns; inside one
LOOP_NOTICED = 10_000  # a shorter run is not worth a look at the program's signal handlers
LOOP_PROBE = 1 << 20  # that runs on one thread, to find the work of a turn; no less is worth more threads
WORK_FOR_A_SAVED_BYTE, LOOP_SAVED = 2, 64 << 20  # for a loop on threads, which saves what it writes; bytes at most
SHARDED_SLOWNESS = 16  # of small work on a large sharded array
ACCESS_WORK = 100  # in so much of it, a loop is taken to use each of its sharded arrays once
LOOP_ARRAY = 2 * SMALL  # elements of an array that a nest makes
LOOP_PRODUCT = 8192  # multiplications, from which BLAS beats plain loops
TINY_EXTENT, LOOP_TUPLE = 8, 16  # a nest is compiled for such extents as constants; items of a tuple that it can use

# Selections by a mask

_STORED_SELECTIONS = 6  # that one window may have to store, each as large as its source
IDLE_SELECTIONS = 2, 12  # made since a stored one was used, after which it shrinks: at a new pick; at any time
LONGEST_DERIVATION = 12  # selections computed in a row from others in one window; the program may be keeping them all
# On several ranks a sparse selection is compacted at once, where that saves more points than its messages cost.
COMPACTED_POINT, COMPACTION_POINTS = 8, 1 << 21
SIFTED_FROM = 1 << 18  # on one rank too, if nothing is pending, from so many points: a pass over fewer costs less
LAZY_OPERATIONS = 64  # on the selections by one mask, since its last pick: more repay compacting, however many it marks
ORIGIN_OPERATIONS = 12  # that are looked through, to find that a mask is written a second time

# Gradients

# The values kept for the backward pass, unless `memory=` says otherwise: so many bytes, or so many of the largest of
# them. More would gain little, since a step is recomputed about as quickly as it is fetched from memory.
TAPE_BYTES, TAPE_ARRAYS = 96 << 20, 48
TAPE_ARRAYS_WITH_CALLS = 256  # an FFT, a product or a solve costs many times what keeping its result does
TAPE_SHARE = 4  # at most one part in so many of a rank's memory
SLIGHT_VALUE, SLIGHT_SHARE = 256, 8  # a value so much smaller than the largest always stays, in 1/8 more memory
REDERIVED = 12  # simple operations, by which the backward pass works out a value that is then not kept
GATHERED_TERMS = 12  # distinct terms of a stencil's adjoint that one pass gathers, each from an array of its own

# Products: BLAS, or multiplications and sums that fuse with their neighbours

THIN_PRODUCT = 3  # terms in each sum: so few are written out, and the product is then elementwise
_LARGE_MATRIX = 1 << 16  # elements: with a vector, reading it costs more than BLAS can save
_TINY_PRODUCT, _LONG_STACK = 512, 256  # multiplications: a call of BLAS for each product of the stack would cost more
_SMALL_ON_DEVICE = 1 << 12  # multiplications: a kernel can join a graph, where a call of cuBLAS would end it


def is_fused_product(rows: int, columns: int, terms: int, stacked: int, dtype: DType, on_host: bool) -> bool:
    work, with_vector = rows * columns * terms, 1 in (rows, columns)
    return (
        dtype.kind not in "fc"
        or not work * stacked
        or terms == 1
        or rows * columns == 1
        or (work * stacked <= _SMALL_ON_DEVICE and not on_host)
        or (work <= _TINY_PRODUCT and stacked >= _LONG_STACK)
        or (with_vector and dtype == "f8" and work * stacked >= _LARGE_MATRIX)
        or (terms <= THIN_PRODUCT and dtype.char in "fd" and rows * columns >= _LARGE_MATRIX and columns >= 8)
    )


# Small systems of equations

SIDES_BYTES = 256  # of right-hand sides that a GPU's lane keeps beside its row: more would spill

# Fourier transforms on a CPU: Granum's own, with a line in each lane of a vector, or SciPy's

FOURIER_LINES = 4  # at the least, or most lanes would be idle
FOURIER_LENGTH = 1 << 14  # at most: a thread needs 256 bytes for each point of a line, in its cache

# Mirrors

MIRROR_PART = 16  # up to one part in so many catches up by indices; for more, moving everything is quicker

# Several steps in one pass

_BLOCKS_FROM = {"auto": 1 << 18, "on": 0, "off": UNLIMITED}  # points on each rank: a smaller grid stays in the cache
CACHED_GRID = {"cpu": 16 << 20, "gpu": 32 << 20}  # bytes: a sweep over fewer does not wait for memory
CACHE_SPEED_UP = 4  # of such a sweep, from which a block then saves so much less
BLOCK_DEPTHS = {"cpu": (32, 16, 8, 6, 4, 3, 2, 1), "gpu": (8, 6, 5, 4, 3, 2, 1)}  # to try; more would spill
BLOCK_STAGES = 256  # at most, which bounds a block's planning and its kernel
BLOCK_ROOM = 0.75  # of a GPU's memory, for a block's arrays and a spare for each
BLOCK_OVERLAP = 1.5  # the work of all ranks over the size of the grid; more means that the layouts do not match
BLOCK_TIME_RATIO = 0.9  # of the time without blocking: the estimate is too rough to trust a smaller gain
# That estimate counts in the time of one byte's way between memory and device.
OPERATION_COST = {"cpu": 0.55, "gpu": 0.2}  # of one operation on one point
EXCHANGE_COST = 1 << 18  # of one exchange, whatever its size
REREADING = {"cpu": 1.0, "gpu": 0.25}  # the share of the tiles' overlaps that comes from memory a second time
NEIGHBOUR_READING = {"cpu": 0.0, "gpu": 0.1}  # of a byte that a single sweep reads once more, at another shift
# Planning blocks is estimated from counts, since a clock would set the ranks apart.
BYTES_A_SECOND = {"cpu": 20e9, "gpu": 1e12}  # of a rank; a GPU moves more, but works on while the host plans
STEP_PLANNING, OPERATION_PLANNING = 4e-4, 2e-5  # seconds to search and bind each of a window's steps and operations
KERNEL_PLANNING = 0.05  # seconds to write a block's kernel and look it up
# Seconds that blocks must have missed before a program waits for their kernels. NVRTC takes about one for each.
KERNEL_WAIT = {"cpu": 0.0, "gpu": 0.5}

ROW_PASS_POINTS = 1 << 21  # on each rank: a smaller matrix stays in the cache between its passes
ROW_PASS_STEPS = 8  # at most in one pass, which bounds the search and the kernel

# Launches

HELD_ITEMS = 1 << 22  # a GPU's launches of up to so many items go in batches; a longer one hides the cost of the next
HELD_WORDS = 400  # and only those with fewer words: Kokkos sends a functor of 4 kB by a copy, which no graph can repeat
FEW_VALUES = 1024  # that go to a GPU without an array of CuPy's, which takes longer to make than they to arrive
COPIED_BY_KERNEL = 1 << 15  # elements, from which an algorithm's local copy is worth a compiled kernel

# Users' workunits on one rank's arrays. Reading from the text that no index needs a test takes about a millisecond.

MOST_READINGS = 16  # for new sizes or integers; after so many, the kernel just tests its indices
WORTH_A_READING = 1 << 21  # points, whose tests would cost more
KEPT_READINGS = 64  # for one workunit at one set of types

# Deposits

DEPOSITING_POINTS = 4096  # that are worth a thread, with its copy of the sums
FEWEST_LANES = 4  # threads that each look through all indices; into a cached array, fewer lose to one plain loop
COMPARED_POINTS = 1024  # a GPU sorts so many places in one launch, by comparing all pairs
LONG_GROUP = 256  # points for each place, from which a whole warp serves one
FEW_BINS = 512  # each thread of a GPU has a copy of so many sums of floats; more would leave too few threads
POINTS_A_STRAY, LEAST_STRAYS = 32, 255  # the room that is made at first for terms that belong to other ranks


def copies_pay(threads: int, elements: int, points: int) -> bool:
    """Whether a copy for each thread beats atomics, one of which costs as much as clearing and adding 8 elements."""
    return (threads - 1) * elements <= 8 * points


# Particles

PARTICLE_TILE = {"cpu": 64, "gpu": 8}  # rows that are looked through together; most tiles have none that leaves
PARTICLE_ROOM, MOST_PARTICLE_ROOM = 1.125, 1.5  # the memory of a shard over its size: when it is new; at most


# Where a reduction's results lie

KEPT_PER_RANK = 8  # along an axis that is not reduced: with so many, it alone is cut, and no second round is needed
MOST_GATHERED = 1 << 20  # partial results, of all ranks together, that each rank may join for itself


class Limits:
    """The thresholds that depend on the job, where the quickest paths can read them. Sizes count elements."""

    def __init__(self) -> None:
        self.at_once = CLOSED  # NumPy does work up to this size on its line
        self.by_numpy = 0  # and up to this one wherever it is pending, so that its bits are the same
        self.moving = 0  # work up to this size is planned as if its slices moved
        self.sharded_from = self.whole_max = self.blocks_from = self.worth_a_flush = 0
        self.pending_scalars = 0  # a reduction of up to this size does not run the window
        self.stored_selections = 0
        self.alone = False  # the job has one rank
        self.counts_selections = False  # at once, since one rank alone may ask for the size later
        self.asynchronous = False  # as the space is
        self.paged = False  # the host keeps pages of the device's arrays, to read elements from
        self.watched = False  # the profile or GRANUM_DEBUG is told of small work
        self.recorder = 0  # the thread that records a fused function

    def open(self, settings: Settings, ranks: int, on_host: bool, asynchronous: bool) -> None:
        self.alone, self.counts_selections, self.asynchronous = ranks == 1, ranks > 1, asynchronous
        self.sharded_from = UNLIMITED if self.alone else settings.shard_min
        replicated = max(self.sharded_from - 1, 0)
        self.by_numpy = SMALL if on_host and settings.jit != "always" else 0
        self.whole_max = settings.whole_max if self.by_numpy and not self.alone else 0
        self.at_once = min(self.by_numpy, max(replicated, self.whole_max))
        self.moving = self.at_once if on_host else min(SMALL, replicated)
        self.blocks_from = min(_BLOCKS_FROM[settings.blocking] * ranks, UNLIMITED)
        self.worth_a_flush = _WORTH_A_FLUSH * ranks
        self.paged = self.alone and not on_host
        self.pending_scalars = _PENDING_ON_DEVICE if self.paged else 0
        self.stored_selections = _STORED_SELECTIONS
        self.watched = settings.profile or settings.debug > 1

    def close_for_recording(self) -> None:
        """Nothing may run, so every choice falls on the window."""
        self.at_once = self.moving = self.whole_max = 0
        self.pending_scalars = self.worth_a_flush = self.stored_selections = UNLIMITED
        self.counts_selections = self.paged = False
        self.recorder = get_ident()

    def close_for_taping(self) -> None:
        """A gradient's tape must see all work, which a selection that shrinks would do behind its back."""
        self.at_once, self.stored_selections = 0, UNLIMITED


limits = Limits()


@contextmanager
def everything_recorded(taping: bool = False) -> Iterator[None]:
    """The limits under which `fuse` records a function, or a gradient is taken."""
    usual = {name: getattr(limits, name) for name in dir(limits) if isinstance(getattr(limits, name), int)}
    (limits.close_for_taping if taping else limits.close_for_recording)()
    try:
        yield
    finally:
        for name, value in usual.items():
            setattr(limits, name, value)


def checks_at_once() -> bool:
    """Whether a check of values runs on its line, as in NumPy. That of a fused function waits for each of its calls."""
    return limits.recorder != get_ident()
