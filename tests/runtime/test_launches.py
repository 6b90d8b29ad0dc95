"""The scenarios of launches.c and process.c, also under the sanitizers."""

import platform
import signal

import pytest

from tests.support import succeeds

FORCED = {"XCC_WORKERS": "cpu"}
MODES = {
    "auto": {},
    "forced": FORCED,
    "alone": {**FORCED, "XCC_THREADS": "1"},
    "crowded": {**FORCED, "XCC_THREADS": "13"},
    "shuffle": {"XCC_CHECK": "shuffle"},
    "verify": {"XCC_CHECK": "verify"},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scenario", ["every_size", "several_callers"])
def test_each_iteration_runs_once(builder, variant, scenario, mode):
    assert succeeds(builder.run("launches", scenario, variant, **MODES[mode])).stderr == b""


@pytest.mark.parametrize("mode", ["forced", "shuffle"])
@pytest.mark.parametrize(
    "scenario",
    """all_threads_work stalled_share_is_stolen scatter no_memory_declines errno_is_the_last rounding_goes_in
    flush_to_zero_goes_in flags_come_out traps_decline recursion large_stack inspector_in_tiles""".split(),
)
def test_launch(builder, variant, scenario, mode):
    succeeds(builder.run("launches", scenario, variant, **MODES[mode]))


@pytest.mark.parametrize(
    "scenario",
    ["heavy_first_run_is_shared", "tiny_loops_stop_asking", "empty_runs_stop_asking", "failing_guard_backs_off"],
)
def test_policy_reaches_the_host(builder, scenario):
    succeeds(builder.run("launches", scenario))


@pytest.mark.parametrize(
    "scenario",
    """exit_during_other_launch handler_interrupts_launch helpers_block_signals
    launch_is_no_cancellation_point""".split(),
)
def test_process(builder, variant, scenario):
    succeeds(builder.run("process", scenario, variant, **FORCED))


# The sanitizers have threads, memory and signal handlers of their own, which these would disturb.
@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
@pytest.mark.parametrize(
    "scenario",
    """fork_between_launches fork_without_handlers fork_during_other_launch handler_starts_no_thread handler_forks
    handler_jumps_out thread_ends_in_launch main_thread_exits no_room_for_threads""".split(),
)
def test_process_without_sanitizers(builder, scenario, flags):
    succeeds(builder.run("process", scenario, flags=flags, **FORCED))


@pytest.mark.skipif(
    platform.machine() != "x86_64", reason="elsewhere a blocked, handled signal keeps threads unstarted"
)
def test_blocked_signal_is_not_taken_for_a_handler(builder):
    succeeds(builder.run("process", "blocked_signal_starts_threads", **FORCED))


@pytest.mark.parametrize("scenario", ["scatter", "verify_excuses_nan"])
def test_verify_accepts(builder, variant, scenario):
    succeeds(builder.run("launches", scenario, variant, XCC_CHECK="verify"))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("verify_extra_write", "the byte at {} is 0x9 after the kernels, but 0x0"),
        ("verify_missing_write", "the byte at {} is 0x0 after the kernels, but 0x9"),
        ("verify_wrong_errno", "errno is 0x21 after the kernels, but 0x22"),
        ("verify_wrong_output", "output 0x0 is 0x2d after the kernels, but 0x2c"),
    ],
)
def test_verify_stops_at_a_difference(builder, scenario, message):
    done = builder.run("launches", scenario, XCC_CHECK="verify")
    assert done.returncode == -signal.SIGABRT
    assert f".c:12:5: verify: {message.format(done.stdout.decode().strip())}".encode() in done.stderr
