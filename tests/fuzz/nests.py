"""Seeded random nests that carry dependences, for the schedules. `python -m tests.fuzz.nests FIRST COUNT FLAGS...`

Each function works on square arrays whose subscripts stay within two of [0, n). The program calls
it at sizes around the widths of blocks and vectors, with rows that fit or run into each other, and
with arguments that are apart or the same. Every array ends at an unreadable page.
"""

import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests import support

MAIN = r"""
static T *array(long count, unsigned seed) {
    long bytes = (count * sizeof(T) + 4095) / 4096 * 4096;
    char *start = mmap(0, bytes + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + bytes, 4096, PROT_NONE);
    T *first = (T *)(start + bytes) - count;
    for (long i = 0; i < count; i++) first[i] = (seed = seed * 1664525u + 1013904223u) >> 24;
    return first;
}
static unsigned long hash(unsigned long h, const volatile void *data, long bytes) {
    for (const volatile unsigned char *p = data; bytes--; p++) h = h * 1099511628211u + *p;
    return h;
}
int main(void) {
    static const int sizes[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 18, 31, 33, 40, 41, 47, 66, 12, 21, 13, 22, 14, 23};
    for (unsigned f = 0; f < sizeof nests / sizeof *nests; f++)
        for (int call = 0; call < 22; call++) {
            int n = sizes[call], twist = call < 16 ? 0 : call / 2 - 7, w = twist == 1 ? n - 3 : n + 4 + call % 2;
            long count = (n + 3) * (rows[f] ? rows[f] : w) + n + 4 + (twist == 3);
            T *a = array(count, 1), *b = array(count, 2), *c = array(count, 3);
            T result = nests[f](a, twist == 2 ? a : b, twist == 3 ? a + 1 : c, n, w, 1 + call * 5 % 13);
            unsigned long h = hash(hash(hash(1, a, count * sizeof(T)), b, count * sizeof(T)), c, count * sizeof(T));
            printf("%u %d %lx\n", f, call, hash(h, &result, sizeof result));
        }
}
"""
ROW = 72  # the length of a row, for the nests that have it as a constant


class Writer:
    def __init__(self, seed, kind):
        self.rng = random.Random(seed)
        self.is_float = kind != "unsigned"
        self.stride = self.rng.choice(["w", "w", str(ROW)])

    def element(self, array, row, column):
        return f"{array}[({row} + 2) * {self.stride} + {column} + 2]"

    def near(self, index, reach=1):
        return f"{index} + {self.rng.randint(-reach, reach)}"

    def mixed(self, values):
        """Every value and its place show in the result, which stays finite."""
        terms = " + ".join(f"{2 * at + 3} * {value}" for at, value in enumerate(values))
        return f"({terms}) / {len(values) * (len(values) + 2)}" if self.is_float else f"({terms}) ^ 5"

    def loop(self, index, low="0", high="n", turn=0.15):
        if self.rng.random() < turn:
            return f"for (int {index} = {high} - 1; {index} >= {low}; {index}--)"
        return f"for (int {index} = {low}; {index} < {high}; {index}++)"

    def fold(self, value):
        return self.rng.choice(
            [
                *[""] * 5,
                f"if ({value} > s) s = {value};",
                f"if ({value} > s) s = {value};",
                f"s += {value};",
                f"s = s > {value} ? s : {value};",
                f"s = {value};",
            ]
        )

    def stencil(self, target, sources):
        rng = self.rng
        reach = rng.choice([1, 1, 2])
        reads = [self.element(rng.choice(sources), self.near("i", reach), self.near("j", reach)) for _ in range(4)]
        test = rng.choice([*[""] * 5, "if (i != j) ", "if ((i + j) % 2) ", f"if ({reads[0]} > 90) "])
        column = rng.choice([*[("0", "n")] * 4, ("i", "n"), ("0", "i")])
        body = f"T v = {self.mixed(reads[: rng.randint(2, 4)])}; {test}{self.element(target, 'i', 'j')} = v;"
        return f"{self.loop('i', turn=0.05)} {self.loop('j', *column, turn=0.05)} {{ {body} {self.fold('v')} }}"

    def in_place(self):
        return self.rng.choice(["", "for (int t = 0; t < steps; t++) "]) + self.stencil("a", "aaab")

    def in_time(self):
        rng = self.rng
        sweeps = [self.stencil("b", "aaac"), rng.choice([self.stencil("a", "bbbc"), self.stencil("a", "b")])]
        borders = [
            f"{self.loop('j')} {self.element('b', rng.choice(['-1', 'n', '0']), 'j')} = t;",
            f"{self.loop('i')} {self.element('b', 'i', '-1')} = {self.element('b', 'i', '0')};",
        ]
        if rng.random() < 0.5:
            sweeps[1] = "T *old = a; a = b; b = old;"
        sweeps[1:1] = rng.sample(borders, rng.choice([0, 0, 1, 2]))
        return f"for (int t = 0; t < steps; t++) {{ {' '.join(sweeps)} }} a[0] = 1;"

    def frames(self):
        rng = self.rng
        frame = self.element("b", rng.choice(["t % 2", "t % 3", "t % n"]), "j")
        reads = [frame, self.element("a", "0", rng.choice(["j", "j", "j", "j + 1"])), "gain"]
        update = f"{self.element('a', '0', 'j')} = {self.mixed(reads)}; {self.fold(frame)}"
        return f"for (int t = 0; t < 3 * steps; t++) {{ T gain = c[t % 5] + t; {self.loop('j')} {{ {update} }} }}"

    def factorisation(self):
        rng = self.rng
        left, right = self.element("a", "i", "k"), self.element(rng.choice("aab"), *rng.choice(["kj", "kj", "jk"]))
        own, pivot = self.element("a", "i", "j"), self.element("a", "j", "j")
        columns = rng.choice([("0", "i"), ("0", "i"), ("i", "n"), ("0", "n"), ("0", "i + 1")])
        depth = self.loop("k", *rng.choice([("0", "j"), ("0", "j"), ("0", "i"), ("0", "j + 1"), ("j", "i")]), turn=0.05)
        cell = f"{depth} {own} = {self.mixed([own, left, right])}; {own} = {self.mixed([own, pivot])};"
        if rng.random() < 0.5:
            cell = f"T v = {own}; {depth} v = {self.mixed(['v', left, right])}; {own} = {self.mixed(['v', pivot])};"
        return f"{self.loop('i', turn=0.05)} {self.loop('j', *columns, turn=0.05)} {{ {cell} }}"

    def pivoting(self):
        rng = self.rng
        own, row = self.element("a", "i", "j"), self.element("a", rng.choice(["k", "k", "k + 1"]), "j")
        low = rng.choice(["0", "0", "k + 1"])
        update = f"{own} = {self.mixed([own, self.element('a', 'i', 'k'), row])};"
        update = rng.choice(["", "", "if (i != k) "]) + update
        return f"{self.loop('k')} {self.loop('i', low, turn=0.05)} {self.loop('j', low, turn=0.05)} {update}"

    def anything(self, outer=""):
        rng = self.rng
        index = "ijk"[len(outer)]
        ends = [("0", "n")] * 2 + [end for it in outer for end in (("0", it), (it, "n"), (f"{it} + 1", "n"))]
        known = outer + index

        def element(arrays):
            subscripts = [self.near(rng.choice(known + index), rng.choice([0, 0, 1])) for _ in range(2)]
            return self.element(rng.choice(arrays), rng.choice([subscripts[0], subscripts[0], "0"]), subscripts[1])

        def statement():
            target = element("aab")
            return f"{target} = {self.mixed([rng.choice([target, element('abc')]), element('abcc')])};"

        parts = [statement() for _ in range(rng.choice([0, 0, 1] if not outer else [1, 1, 2]))]
        if len(known) < rng.choice([2, 2, 3]):
            parts += [self.anything(known) for _ in range(rng.choice([1, 1, 2]))]
        rng.shuffle(parts)
        return f"{self.loop(index, *rng.choice(ends))} {{ {' '.join(parts)} }}"


KINDS = ["in_place", "in_time", "frames", "factorisation", "pivoting", "anything", "in_time", "anything"]


def program(seeds):
    """The nest of the k-th seed is on line k + 1."""
    kind = ["unsigned", "double", "unsigned", "float"][seeds[0] // len(KINDS) % 4]
    head = f"({kind} *a, {kind} *b, {kind} *c, int n, int w, int steps)"
    writers = {seed: Writer(seed, kind) for seed in seeds}
    lines = [
        f"{kind} nest{seed}{head} {{ typedef {kind} T; T s = 0; "
        f"{getattr(writer, KINDS[seed % len(KINDS)])()} return s; }}"
        for seed, writer in writers.items()
    ]
    lines += ["#include <stdio.h>", "#include <sys/mman.h>", f"typedef {kind} T;"]
    lines.append(f"static const int rows[] = {{{', '.join(it.stride.replace('w', '0') for it in writers.values())}}};")
    lines.append(f"static T (*volatile nests[]){head} = {{{', '.join(f'nest{seed}' for seed in seeds)}}};")
    return "\n".join(lines) + MAIN


@dataclass(frozen=True)
class Outcome:
    wrong: set  # seeds
    rescheduled: set  # those whose blocks really ran


def check(seeds, flags, folder, command=support.XCC):
    source = Path(folder, "nests.c")
    source.write_text(program(seeds))
    wanted = support.run(support.build_reference(source, Path(folder, "plain"), flags))
    assert wanted.status == 0
    built = Path(folder, "program")
    emit = f"-fxcc-emit={folder}"
    support.succeeds(
        support.call([*command, *flags, "-fxcc-workers=cpu", support.NO_BUDGET, emit, source, "-o", built])
    )
    plans = [plan for file in Path(folder).glob("*.plans.txt") for plan in file.read_text().split("plan at ")]
    staged = {tuple(map(int, plan.partition("\n")[0].split(":")[-2:])) for plan in plans if "next stage:" in plan}
    wrong, ran = set(), set()
    for env in (support.FORCED, support.SHUFFLED, {"XCC_CHECK": "verify"}):
        got = support.run(built, env=env)
        missing = set(wanted.stdout.splitlines()) - set(got.stdout.splitlines())
        wrong |= {seeds[int(line.split()[0])] for line in missing}
        ran |= {(loop["line"], loop["column"]) for loop in got.loops if loop["parallel_runs"]}
    return Outcome(wrong, {seeds[line - 1] for line, _ in staged & ran})


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    failed = False
    for start in range(first, first + count, len(KINDS)):
        with tempfile.TemporaryDirectory() as scratch:
            outcome = check(range(start, start + len(KINDS)), sys.argv[3:] or ["-O2"], scratch)
        print(f"from {start}: rescheduled {sorted(outcome.rescheduled)}, wrong {sorted(outcome.wrong)}", flush=True)
        failed |= bool(outcome.wrong)
    sys.exit(failed)
