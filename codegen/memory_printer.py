"""Prints a gang's loads and stores: whole vectors, single lanes, or blocks transposed in registers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xcc.codegen.addresses import stride
from xcc.codegen.c_printer import Externals, bare
from xcc.codegen.vector_printer import VectorPrinter
from xcc.ir.nodes import Expr, Load, Store, Type

_BLOCK_BYTES = 16  # shuffles within 16 bytes are the cheap ones in every instruction set
_LINE_BYTES = 64

# `flags` is a vector type of _Bool, and `type` is that of an element in memory.
_MASKED_ACCESS = """\
#if __has_builtin(__builtin_masked_load)
#define XCC_LOAD_WHERE(mask, flags, type, address, vector) \\
    vector = __builtin_masked_load(__builtin_convertvector(mask < 0, flags), (type *)(address), vector)
#define XCC_STORE_WHERE(mask, flags, type, address, vector) \\
    __builtin_masked_store(__builtin_convertvector(mask < 0, flags), vector, (type *)(address))
#else
#define XCC_EACH_LANE(mask) for (int lane = 0; lane < sizeof mask / sizeof mask[0]; lane++) if (mask[lane] < 0)
#define XCC_LOAD_WHERE(mask, flags, type, address, vector) XCC_EACH_LANE(mask) vector[lane] = ((type *)(address))[lane]
#define XCC_STORE_WHERE(mask, flags, type, address, vector) XCC_EACH_LANE(mask) ((type *)(address))[lane] = vector[lane]
#endif"""


@dataclass(frozen=True, slots=True)
class Rows:
    """Where the lanes of a gang read, in a loop that takes several steps at a time."""

    starts: list[str]  # for each lane, the address of the present step
    advance: list[str]  # the lines that end each round


def _shuffle(left: str, right: str, order: list[int]) -> str:
    return f"__builtin_shufflevector({left}, {right}, {', '.join(map(str, order))})"


class MemoryPrinter(VectorPrinter):
    def __init__(self, externals: Externals) -> None:
        super().__init__(externals)
        self._spare = ""

    def load(self, load: Load, mask: Expr | None, part: int) -> None:
        kind, width = load.target.type, self.lanes.width
        target, step = self.vector_name(load.target, part), self.lanes.stride(load.address)
        if mask is None and step == kind.size:
            self.line(f"{target} = {self._whole(kind, load.address, part, 0)};")
        elif mask is None and step == -kind.size:
            self.line(f"{target} = {self._reversed(self._whole(kind, load.address, part, width - 1))};")
        elif mask is None and (spacing := self.lanes.spacing(load)):
            self.line(f"{target} = {self._spaced(load, spacing, part)};")
        elif mask is not None and step == kind.size and self._masks(kind):
            self.line(f"{target} = 0;")
            self._masked("LOAD", mask, kind, load.address, target, part)
        else:
            subscript = self.lanes.subscript(load)
            with self._unless_whole(load.address, kind, mask, subscript, part, f"{target} = {{}};"):
                scalars = [self._single(kind, load.address, mask, part, lane) for lane in range(width)]
                self.line(f"{target} = {self.from_lanes(kind, scalars)};")

    def store(self, store: Store, mask: Expr | None, part: int) -> None:
        kind, width = store.value.type, self.lanes.width
        step = self.lanes.stride(store.address)
        value = bare(self.vector(store.value, part))
        if mask is None and step == kind.size:
            self.line(f"{self._whole(kind, store.address, part, 0)} = {value};")
            return
        value = self.saved_vector(self.vector_type(kind), value)
        if mask is None and step == -kind.size:
            self.line(f"{self._whole(kind, store.address, part, width - 1)} = {self._reversed(value)};")
        elif mask is not None and step == kind.size and self._masks(kind):
            self._masked("STORE", mask, kind, store.address, value, part)
        else:
            with self._unless_whole(store.address, kind, mask, None, part, f"{{}} = {value};"):
                for lane in range(width):
                    self.line(f"{self._single(kind, store.address, mask, part, lane)} = {value}[{lane}];")

    @contextmanager
    def _unless_whole(
        self, address: Expr, kind: Type, mask: Expr | None, subscript: Expr | None, part: int, access: str
    ) -> Iterator[None]:
        """Does `access`, a format for one vector in memory, if all lanes turn out active and consecutive."""
        if subscript is None and self.lanes.stride(address) != kind.size:
            yield
            return
        tests = [] if mask is None else [f"__builtin_reduce_and({self.vector(mask, part)} < 0)"]
        if subscript is not None:
            type_name = self.vector_type(Type.I64)
            ramp = f"({type_name}){{{', '.join(map(str, range(self.lanes.width)))}}}"
            starts = self.saved_vector(type_name, f"({self.vector(subscript, part)} - {ramp})")
            tests.append(f"__builtin_reduce_and({starts} == {starts}[0])")
        with self.braces(f"if (__builtin_expect({' && '.join(tests)} ? 1 : 0, 1))"):
            self.line(access.format(self._whole(kind, address, part, 0)))
        with self.braces("else"):
            yield

    def _spaced(self, load: Load, spacing: int, part: int) -> str:
        """Picks the lanes out of whole vectors, the last of which ends with the last lane's element."""
        kind, width = load.target.type, self.lanes.width
        start, in_memory = self.in_lane(load.address, part, 0), self.vector_type(kind, in_memory=True)
        firsts = [min(number * width, (width - 1) * (spacing - 1)) for number in range(4)]
        pieces = [f"*({in_memory} *)({start} + {first * kind.size})" for first in firsts]
        halves = (_shuffle(pieces[at], pieces[at + 1], list(range(2 * width))) for at in (0, 2))
        places = [lane * spacing // width for lane in range(width)]
        order = [piece * width + lane * spacing - firsts[piece] for lane, piece in enumerate(places)]
        return _shuffle(next(halves), next(halves), order)

    def _masks(self, kind: Type) -> bool:
        return self.lanes.masks_memory and kind.size >= 4

    def _whole(self, kind: Type, address: Expr, part: int, lane: int) -> str:
        """The vector in memory that starts at the address of one lane."""
        return f"*({self.vector_type(kind, in_memory=True)} *){self.in_lane(address, part, lane)}"

    def _reversed(self, vector: str) -> str:
        return _shuffle(vector, vector, list(reversed(range(self.lanes.width))))

    def _single(self, kind: Type, address: Expr, mask: Expr | None, part: int, lane: int) -> str:
        """An inactive lane is sent to a spare variable, which costs less than a branch."""
        place = self.in_lane(address, part, lane)
        if mask is not None:
            if not self._spare:  # hidden from clang, which would make a branch of what it knows
                storage = self.local("unsigned long", "spare", " = 0")
                hidden = f'({{ char *at = (char *)&{storage}; __asm__("" : "+r"(at)); at; }})'
                self._spare = self.local("char *", "spare", f" = {hidden}")
            place = f"({self.in_lane(mask, part, lane)} ? {place} : {self._spare})"
        return f"*({_element_type(kind)} *){place}"

    def _masked(self, verb: str, mask: Expr, kind: Type, address: Expr, vector: str, part: int) -> None:
        flags = f"xcc_flags{self.lanes.width}"
        self.externals.define(_MASKED_ACCESS)
        self.externals.define(f"typedef _Bool {flags} __attribute__((ext_vector_type({self.lanes.width})));")
        where = f"{self.vector(mask, part)}, {flags}, {_element_type(kind)}"
        self.line(f"XCC_{verb}_WHERE({where}, {bare(self.in_lane(address, part, 0))}, {vector});")

    def block_steps(self, load: Load) -> int:
        """How many steps of its loop one transposed block of `load` covers."""
        return min(_BLOCK_BYTES // load.target.type.size, self.lanes.width)

    def start_rows(self, load: Load, count: str, steps: int, *, prefetches: bool) -> Rows:
        """Prepares a loop of `count` steps to read `steps` at a time. Expects to be at step zero."""
        lanes, size = self.lanes, load.target.type.size
        places = [(part, lane) for part in range(lanes.parts) for lane in range(lanes.width)]
        if not stride(load.address, lanes.counters, lanes.gang.varying):
            return Rows([self.in_lane(load.address, *at) for at in places], [])

        # Left to itself, clang keeps a pointer for each row, and runs out of registers. An x86
        # address reaches four rows from one pointer, and the empty statements hide the alternative.
        first, second = (self.in_lane(load.address, 0, lane) for lane in (0, 1))
        pitch, triple = self.local("long", "pitch"), self.local("long", "triple")
        self.line(f"{pitch} = (unsigned long){second} - (unsigned long){first}, {triple} = 3ul * {pitch};")
        self.line(f'__asm__("" : "+r"({pitch}), "+r"({triple}));')
        pointers = [self.saved(Type.PTR, self.in_lane(load.address, *at)) for at in places[::4]]
        reaches = ("", f" + {pitch}", f" + 2 * {pitch}", f" + {triple}")
        advance = [f'{pointer} += {size * steps}; __asm__("" : "+r"({pointer}));' for pointer in pointers]
        if prefetches:
            advance += self._start_prefetch(load, f"(unsigned long){pitch} < {2 * size}ul * {count}", steps)
        return Rows([pointer + reach for pointer in pointers for reach in reaches], advance)

    def _start_prefetch(self, load: Load, is_dense: str, steps: int) -> list[str]:
        """Returns the lines that fetch as much of the next gang's rows as `steps` steps read of these.

        A gang reads many short streams at once, which the CPU's own prefetcher follows badly.
        If the rows are not close together, the same bytes are fetched each time.
        """
        ahead, pace = self.local("unsigned long", "ahead"), self.local("unsigned long", "pace")
        block = load.target.type.size * steps * self.lanes.width * self.lanes.parts
        self.line(f"{ahead} = (unsigned long){self.in_lane(load.address, self.lanes.parts, 0)};")
        self.line(f"{pace} = {is_dense} ? {block} : 0;")
        fetches = [f"__builtin_prefetch((char *)({ahead} + {at}));" for at in range(0, block, _LINE_BYTES)]
        return [*fetches, f"{ahead} += {pace};"]

    def load_block(self, load: Load, starts: list[str], first_step: int) -> list[str]:
        """The values of `load` for `block_steps` steps, from `first_step` on, in the lanes that are at `starts`."""
        kind, width, side = load.target.type, self.lanes.width, self.block_steps(load)
        type_name, piece = self.vector_type(kind), self.vector_type(kind, width=side, in_memory=True)

        def joined(lanes: range) -> str:
            if len(lanes) == 1:
                return f"*({piece} *)({starts[lanes[0]]} + {first_step * kind.size})"
            half = len(lanes) // 2
            return _shuffle(joined(lanes[:half]), joined(lanes[half:]), list(range(len(lanes) * side)))

        def mixed(left: str, right: str, pattern: tuple[int, ...]) -> str:
            """Shuffles each square alike. In `pattern`, the elements of `right` count from `side`."""
            order = [start + at % side + at // side * width for start in range(0, width, side) for at in pattern]
            return self.saved_vector(type_name, _shuffle(left, right, order))

        # Row r holds lanes r, r + side and so on, so the vectors are squares side by side.
        rows = [self.saved_vector(type_name, joined(range(row, width, side))) for row in range(side)]
        if side == 2:
            return [mixed(rows[0], rows[1], (0, 2)), mixed(rows[0], rows[1], (1, 3))]
        columns: list[str] = []
        for interleave in ((0, 4, 1, 5), (2, 6, 3, 7)):
            upper, lower = mixed(rows[0], rows[1], interleave), mixed(rows[2], rows[3], interleave)
            columns += (mixed(upper, lower, (0, 1, 4, 5)), mixed(upper, lower, (2, 3, 6, 7)))
        return columns


def _element_type(kind: Type) -> str:
    return f"xcc_any_{(Type.I64 if kind is Type.PTR else kind).value}"
