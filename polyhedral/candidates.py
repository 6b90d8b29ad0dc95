"""Quick tests of whether a nest is worth an attempt to reschedule it."""

from __future__ import annotations

from xcc.ir.nodes import Alloc
from xcc.polyhedral.accesses import Kind
from xcc.polyhedral.conflicts import write_pairs
from xcc.polyhedral.dependence import Answer
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.model import Model

_LARGEST_NEST = 600  # statements of IR


def may_reschedule(model: Model) -> bool:
    """For a model that no proof has changed."""
    flow = model.values.flow
    pinned = {access.root for access in model.accesses if access.pinned is not None}
    return (
        any(flow.launch in shape.place.loops for shape in flow.loops.values())
        and len(flow.occurrences) <= _LARGEST_NEST
        and not any(isinstance(here.stmt, Alloc) for here in flow.occurrences)
        and all(access.kind in (Kind.STATIC, Kind.PRIVATE) for access in model.accesses)
        and any(access.writes for access in model.accesses)
        and not any(access.writes and access.root in pinned for access in model.accesses)
    )


def guard_may_be_hopeless(draft: Draft) -> bool:
    """Whether the plain plan leaves it to the guard to separate accesses whose subscripts can meet.

    In a triangle or around a pivot, they do at nearly all sizes.
    """
    launch, dependences = draft.values.flow.launch, draft.dependences
    for write, other in write_pairs([access for access in draft.model.accesses if access.kind is Kind.STATIC]):
        is_open = write.root == other.root and write.address != other.address
        if is_open and dependences.between(write, other, launch).answer is Answer.GUARDED:
            layout = draft.arrays.layout(write.root)
            if layout and layout.elements[write].rows and dependences.by_rows(write, other, launch) is None:
                return True
    return False
