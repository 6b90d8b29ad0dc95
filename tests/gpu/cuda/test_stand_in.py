"""The stand-in must catch what a card or its driver would not forgive, or the tests that run on it prove nothing."""

import signal

import pytest

from tests.gpu.cuda.stand_in import HERE, link_flags, stand_in
from tests.support import call, reference, succeeds

GARBAGE = 0xCDCDCDCD
INVALID_VALUE, NOT_INITIALIZED, INVALID_CONTEXT, INVALID_PTX, INVALID_HANDLE = 1, 3, 201, 218, 400
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 716, 719


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    program = tmp_path_factory.mktemp("rules") / "rules"
    succeeds(reference(HERE / "rules.c", "-o", program, "-pthread", *link_flags()))
    return program


def run_kernel(rules, statements, **settings):
    """The error, that of a later call, and each thread's result."""
    done = succeeds(call([rules, "kernel", statements], env=stand_in(abort=0, **settings)))
    error, later, *words = map(int, done.stdout.split())
    return error, later, words


@pytest.mark.parametrize(
    ("scene", "error"),
    [
        ("no cuInit", NOT_INITIALIZED),
        ("fork", NOT_INITIALIZED),
        ("thread without a context", INVALID_CONTEXT),
        ("stream of another context", INVALID_HANDLE),
        ("destroyed stream", INVALID_HANDLE),
        ("pageable memory", INVALID_VALUE),
        ("copy past the end", INVALID_VALUE),
        ("overlapping move", INVALID_VALUE),
        ("group too large", INVALID_VALUE),
        ("staging freed too soon", INVALID_VALUE),
        ("spinning wait", INVALID_VALUE),
        ("memory freed too soon", ILLEGAL_ADDRESS),
    ],
)
def test_broken_rule_is_named(rules, scene, error):
    done = succeeds(call([rules, scene], env=stand_in(abort=0, devices=2)))
    assert int(done.stdout) == error
    assert done.stderr.startswith(b"stand-in libcuda: ")


def test_broken_rule_aborts_by_default(rules):
    assert call([rules, "pageable memory"], env=stand_in()).returncode == -signal.SIGABRT


def test_copies_happen_late_into_garbage(rules):
    assert succeeds(call([rules, "late copies"], env=stand_in())).stdout == b"0 2 cdcdcdcd\n"


def test_events_report_at_least_the_modelled_times(rules):
    done = succeeds(call([rules, "modelled times"], env=stand_in(link=0.001, speed=0.0001)))
    copy, kernel = map(float, done.stdout.split())
    assert copy >= 4096 / 1000
    assert kernel >= 64 * 5 / 100


@pytest.mark.parametrize(
    ("statements", "error"),
    [
        ("ld.global.b32 %r1, [%rd0+3844];", ILLEGAL_ADDRESS),  # only the last thread's is past the end
        ("ld.global.b32 %r1, [%rd0+-4];", ILLEGAL_ADDRESS),
        ("st.shared.b32 [s+256], %r0;", ILLEGAL_ADDRESS),
        ("ld.param.b32 %r1, [p+8];", ILLEGAL_ADDRESS),
        ("ld.global.b64 %rd1, [%rd0];", MISALIGNED_ADDRESS),
        ("setp.lt.u32 %p1, %r0, 5; @%p1 bra L; bar.sync 0; L:", LAUNCH_FAILED),
        ("setp.lt.u32 %p1, %r0, 32; @%p1 bra L; bar.sync 0; L:", LAUNCH_FAILED),
    ],
)
def test_kernel_fault_is_sticky(rules, statements, error):
    assert run_kernel(rules, statements)[:2] == (error, error)


@pytest.mark.parametrize("statements", ["add.ftz.f32 %r1, %r0, %r0;", "mov.b32 %r9, 0;", "bra L;", "add.s32 %r1, %r0;"])
def test_unknown_ptx_is_refused(rules, statements):
    assert run_kernel(rules, statements)[:2] == (INVALID_PTX, 0)


SWAP = "shl.b32 %r2, %r0, 2; st.shared.b32 [%r2], %r0; {} sub.s32 %r2, 252, %r2; ld.shared.b32 %r1, [%r2];"
COLLATZ = """add.s32 %r2, %r0, 1; mov.b32 %r1, 0;
    L: setp.eq.s32 %p1, %r2, 1; @%p1 bra E; add.s32 %r1, %r1, 1; and.b32 %r3, %r2, 1; setp.eq.s32 %p2, %r3, 0;
    @%p2 bra H; mad.lo.s32 %r2, %r2, 3, 1; bra L; H: shr.u32 %r2, %r2, 1; bra L; E: bar.sync 0;"""


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


@pytest.mark.parametrize(
    ("statements", "wanted"),
    [
        ("", lambda _: GARBAGE),
        ("ld.global.b32 %r1, [%rd0+3840];", lambda _: GARBAGE),
        (SWAP.format("bar.sync 0;"), lambda lane: 63 - lane),
        (SWAP.format(""), lambda lane: 63 - lane if lane < 32 else GARBAGE),
        (COLLATZ, lambda lane: collatz(lane + 1)),
        ("shl.b32 %r1, 1, %r0;", lambda lane: 1 << lane if lane < 32 else 0),
        ("shr.s32 %r1, -256, %r0;", lambda lane: (-256 >> lane) % 2**32),
        ("cvt.rzi.s32.f32 %r1, 0f4F800000;", lambda _: 2**31 - 1),
        ("neg.f32 %r1, 0f7FC00001;", lambda _: 0x7FFFFFFF),
        ("prmt.b32 %r1, 0x80332211, 0x44, 0xB401;", lambda _: 0xFF441122),
        ("div.rn.f32 %r1, 0f3F800000, 0f40400000;", lambda _: 0x3EAAAAAB),
        ("div.approx.f32 %r1, 0f3F800000, 0f40400000;", lambda _: 0x3EAAAAAA),
    ],
)
def test_meaning(rules, statements, wanted):
    assert run_kernel(rules, statements) == (0, 0, [wanted(lane) for lane in range(64)])
