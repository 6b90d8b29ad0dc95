"""A few of the fuzzer's programs on every worker. `python -m tests.fuzz --workers` runs more."""

from tests.fuzz import fuzz
from tests.fuzz.runner import on_workers
from tests.gpu.support import WORKERS


def test_devices_agree_with_clang(tmp_path):
    subject = on_workers(WORKERS)
    summary = fuzz(range(4, 20), subject, flags=["-O1"], keep=tmp_path, most_shrunk=0)
    assert summary.failures == []
    assert min(summary.loops[worker] for worker in subject.workers) >= 10, str(summary)
