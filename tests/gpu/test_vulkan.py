"""SPIR-V and the Vulkan driver, on lavapipe and under the validation layers: what test_programs.py cannot show."""

import re
import shutil
from pathlib import Path

import pytest

from tests.gpu.random_kernels import arenas_after, inputs, random_kernel
from tests.gpu.selftest_probes import PROBES
from tests.gpu.support import failing_driver, faults, lavapipes, on_worker, tiles_by_line
from tests.support import ROOT, build_reference, build_xcc, call, reference, run, succeeds
from xcc.codegen.gpu import spirv
from xcc.codegen.gpu.kernel import GIVES_UP, Ability, DeviceKernel, Unsuited
from xcc.ir.nodes import FALSE, Assign, Block

HERE, RUNTIME = Path(__file__).parent, ROOT / "runtime"
LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
VALIDATED = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",  # which prints its findings on stdout
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}
EXACT = Ability.EXACT_F32 | Ability.EXACT_F64

each_lavapipe = pytest.mark.parametrize("manifest", lavapipes(), ids=str)


def validated(manifest=None):
    if not LAYER.exists():
        pytest.skip("the validation layers are not installed")
    return {**on_worker("vulkan", manifest), **VALIDATED}


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Runs a scenario of vulkan_check.c, and gives what it printed."""
    program = tmp_path_factory.mktemp("vulkan") / "check"
    parts = [RUNTIME / f"{part}.c" for part in ("vulkan", "vulkan_arena", "selftest", "system", "text")]
    succeeds(reference("-D_GNU_SOURCE", f"-I{RUNTIME}", HERE / "vulkan_check.c", *parts, "-o", program, "-ldl"))

    def play(env, *words):
        done = succeeds(call([program, *words], env=env))
        assert done.stderr == b""
        return done.stdout

    return play


def test_our_declarations_agree_with_the_real_header(tmp_path):
    if not Path("/usr/include/vulkan/vulkan_core.h").exists():
        pytest.skip("Vulkan's headers are not installed")
    ours = (RUNTIME / "vulkan_api.h").read_text()
    claims = [f"(long)OUR_{name} == (long){name}" for name in re.findall(r"^ +(VK_\w+) =", ours, re.M)]
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\};", ours, re.M | re.S):
        claims.append(f"sizeof(struct OUR_{name}) == sizeof({name})")
        for member in re.findall(r"\b(?!unused)(\w+)(?:\[\d+\])?[,;]", body.replace("VK_CHAINED", "sType, pNext")):
            claims.append(f"offsetof(struct OUR_{name}, {member}) == offsetof({name}, {member})")
            claims.append(f"sizeof((struct OUR_{name} *)0)->{member} == sizeof(({name} *)0)->{member}")
    assert len(claims) > 400
    # Handles are pointers of several types there, so functions are compared by the sizes of what they take and give.
    calls = """#define CALL(result, name, ...) \\
        static_assert(same_sizes((result (*)(__VA_ARGS__))0, (PFN_vk##name)0), #name);
    template <class T> constexpr size_t size = sizeof(T);
    template <> constexpr size_t size<void> = 0;
    template <class R, class... A, class S, class... B> constexpr bool same_sizes(R (*)(A...), S (*)(B...))
    { return size<R> == size<S> && ((size<A> == size<B>) && ...); }
    OUR_VK_FUNCTIONS(CALL)"""
    lines = ["#include <vulkan/vulkan_core.h>", re.sub(r"\b(VK_|Vk)", r"OUR_\1", ours), calls]
    source = "\n".join([*lines, *(f"static_assert({claim});" for claim in claims)])
    succeeds(reference("-xc++", "-std=c++17", "-c", "-", "-o", tmp_path / "claims.o", stdin=source.encode()))


def nested(depth):
    body = ()
    for label in range(depth):
        body = (Block(label, body),)
    return DeviceKernel((Assign(GIVES_UP, FALSE), *body), 48, 0, exact=False)


def test_a_kernel_that_is_too_deep_is_refused():
    spirv.emit(nested(spirv.MAX_NESTING))
    with pytest.raises(Unsuited, match="nested more than"):
        spirv.emit(nested(spirv.MAX_NESTING + 1))


@pytest.mark.skipif(not shutil.which("spirv-val"), reason="spirv-val is not installed")
def test_modules_are_valid():
    for kernel in (*map(random_kernel, range(4)), *(probe.kernel for probe in PROBES)):
        for code in spirv.emit(kernel):
            succeeds(call(["spirv-val", "--target-env", "vulkan1.2", "-"], stdin=code.data))


@each_lavapipe
def test_random_kernels_give_what_their_c_does(check, manifest, tmp_path):
    kernels = [random_kernel(seed) for seed in range(3)]
    files = [tmp_path / name for name in ("code", "arena", "uniforms")]
    for seed, (kernel, expected) in enumerate(zip(kernels, arenas_after(kernels, tmp_path), strict=True)):
        codes = spirv.emit(kernel)
        assert [code.needs & ~Ability.EXACT_F32 for code in codes] == [
            Ability.HAS_I64 | Ability.HAS_BYTES,
            Ability.NONE,
        ]
        for code in codes[: 1 if seed else 2]:
            for file, data in zip(files, (code.data, *inputs()), strict=True):
                file.write_bytes(data)
            same = check(validated(manifest), "kernel", *files) == expected
            assert same, (seed, code.needs)


@each_lavapipe
def test_lavapipe_passes_the_self_test(check, manifest):
    assert EXACT in Ability(int(check(validated(manifest), "self-test")))


def test_a_device_may_promise_to_keep_subnormals(check):
    assert EXACT in Ability(int(check({**on_worker("vulkan"), "DISGUISE": "denormal"}, "self-test")))


@each_lavapipe
def test_copies_keep_their_order(check, manifest):
    assert check(validated(manifest), "copies") == b"right\n"


def test_a_discrete_card_has_the_arena_and_the_host_its_copies(check):
    """The types of memory for the arena, its two copies and the uniforms."""
    assert check({**validated(), "DISGUISE": "discrete"}, "copies") == b"0 2 2 1 right\n"


def test_every_call_may_run_out_of_memory(check):
    outcomes = check(validated(), "scarcity").decode().splitlines()
    assert set(outcomes) == {"no-memory", "right"}
    assert outcomes.count("no-memory") > 25


def test_what_cannot_work_is_a_fault(check):
    assert check(validated(), "refusals") == b"1 1\n"
    assert check({**on_worker("vulkan"), "DISGUISE": "old"}, "copies") == b"old-driver\n"
    assert check({"VK_ICD_FILENAMES": "/nonexistent.json"}, "copies") == b"no-driver\n"


SHORT_LINE, LONG_LINE = 6, 11
SOURCE = """#include "check.h"
enum { N = 600 };
APART unsigned step(unsigned *state, unsigned char *low)
{
    unsigned sum = 0; /* each run depends on the last, so a tile that was lost or done twice would show */
    for (int i = 0; i < N; i++) { low[i] += state[i] = state[i] * 69069 + i; sum += low[i]; }
    return sum;
}
APART void wander(unsigned *state, int steps)
{
    for (int i = 0; i < N; i++)
        for (int k = i % 200 ? steps - 3 : 0; k < steps; k++)
            state[i] = (state[i] ^ state[i] >> 7) * 69069 + k;
}
int main(void)
{
    static unsigned state[N];
    static unsigned char low[N];
    for (volatile int round = 0; round < 6; round++)
        printf("%u\\n", step(state, low));
    wander(state, 200000);
    show("state", state, sizeof state);
    return 0;
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Runs that source, which must give the right answer, and print nothing else, whatever the driver does."""
    folder, flags = tmp_path_factory.mktemp("program"), ["-O1", f"-I{HERE / 'programs'}"]
    (folder / "steps.c").write_text(SOURCE)
    wanted = run(build_reference(folder / "steps.c", folder / "plain", flags)).result
    built = build_xcc(folder / "steps.c", folder / "built", flags)

    def start(env):
        ran = run(built, env=env)
        assert (ran.result, ran.stderr) == (wanted, b"")
        return ran

    return start


@each_lavapipe
def test_a_long_loop_is_never_cut_short(program, manifest):
    ran = program(validated(manifest))
    assert tiles_by_line(ran, "vulkan")[SHORT_LINE] > 0
    assert tiles_by_line(ran, "vulkan")[LONG_LINE] > 0 or "gave-up" in faults(ran)


@pytest.mark.parametrize(
    ("fault", "reported"),
    [
        ("vkQueueSubmit 4 -4", "lost"),
        ("vkWaitForFences 3 -4", "lost"),
        ("vkAllocateMemory 1 -2", "no-memory"),
        ("vkCreateComputePipelines 1 -13", "rejected"),
    ],
)
def test_a_device_that_fails_leaves_the_work_to_the_cpu(program, fault, reported, tmp_path):
    assert reported in faults(program({**on_worker("vulkan"), **failing_driver(fault, tmp_path)}))
