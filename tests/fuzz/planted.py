"""xcc with one fault planted in its proof or its guards, to show that the fuzzer can fail.

Run as `python planted.py FAULT [xcc's arguments]`. The fault is an edit of one module's text, made in memory.
"""

import importlib.util
import sys
from typing import NamedTuple


class Fault(NamedTuple):
    module: str  # of xcc.polyhedral
    old: str
    new: str


FAULTS = {
    "different pointers are not compared": Fault(
        "separation", "yield write, other, Need.APART if apart else Need.PREFER_APART, None", "pass"
    ),
    "a range ends one element early": Fault("accesses", "upper(access.address + access.size,", "upper(access.address,"),
    "a row is one element short": Fault("accesses", "interval[1] - interval[0] + ONE", "interval[1] - interval[0]"),
    "a stride is not checked": Fault("separation", "if finding.answer is Answer.GUARDED:", "if False:"),
    "only later iterations are asked about": Fault("system", "for sign in (1, -1))", "for sign in (1,))"),
    "neighbouring elements are taken for fields": Fault("dependence", " and span <= abs(step)", ""),
    "nothing wraps around": Fault("values", "if self.holds(fit):", "if True:"),
    "a bound in memory is trusted": Fault("separation", "*model.early, ", ""),
    "a scatter is taken for a read": Fault("inspector", "Mode.MAY_WRITE if access.writes else Mode.READ", "Mode.READ"),
    "error exits are not looked for": Fault("inspector", "(Require(negate(reached)),)", "()"),
    "a conditional fill counts": Fault("privatize", "not _is_unconditional(access.here, values) or ", ""),
    "scratch is not written back": Fault("storage", "copies),) if copies else ()", "copies),) if False else ()"),
    "a last value is taken when it was not set": Fault("scalars", "_replaced(shadow, key.next)", "TRUE"),
    "a running sum may be read": Fault(
        "scalars", "self._uses(pending.pop())", "[u for u in self._uses(pending.pop()) if isinstance(u.stmt, Assign)]"
    ),
}

# These are for the programs of nests.py.
NEST_FAULTS = {
    "blocks of different pointers are not compared": Fault("reschedule", "draft.guard.separate(pairs)", "pass"),
    "rows may run into each other": Fault("arrays", "conditions.append(", "list().append("),
    "only writes before reads are dependences": Fault("order", "meet.union(meet.reverse())", "meet"),
}


def plant(fault: Fault) -> None:
    spec = importlib.util.find_spec(f"xcc.polyhedral.{fault.module}")
    source = spec.loader.get_source(spec.name)
    assert source.count(fault.old) == 1, f"{fault.module}.py no longer has `{fault.old}`"
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(source.replace(fault.old, fault.new), spec.origin, "exec"), module.__dict__)


if __name__ == "__main__":
    from xcc.driver.main import main

    plant((FAULTS | NEST_FAULTS)[sys.argv.pop(1)])
    sys.exit(main())
