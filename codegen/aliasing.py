"""Whether the writes of some code may touch what an access touches."""

from __future__ import annotations

from collections.abc import Iterable

from xcc.ir.nodes import Body, Copy, Fill, Load, Site, Store, Type
from xcc.ir.walk import statements

Access = Load | Store | Copy | Fill


def accesses(body: Body) -> list[Access]:
    return [stmt for stmt in statements(body) if isinstance(stmt, Access)]


def writes(body: Body) -> list[Access]:
    return [access for access in accesses(body) if not isinstance(access, Load)]


def type_of(access: Load | Store) -> Type:
    return access.target.type if isinstance(access, Load) else access.value.type


def private_site(number: int) -> Site:
    """For the accesses to one array that nothing else can reach. `number` is positive."""
    return Site(group=-number)


def is_private(access: Access) -> bool:
    return access.site.group is not None and access.site.group < 0


class Aliasing:
    """Remembers whether any answer has relied on the launch finding its data apart."""

    def __init__(self) -> None:
        self.needs_apart = False

    def apart(self, access: Load | Store, others: Iterable[Access]) -> bool:
        """Whether `access` shares no byte with any of `others`. One of each pair must be a write."""
        relied = False
        for other in others:
            if access.site.group == other.site.group:
                return False
            if not is_private(access) and not is_private(other):
                # A copy has two addresses and one site.
                if access.site.group is None or other.site.group is None or isinstance(other, Copy):
                    return False
                relied = True
        self.needs_apart |= relied
        return True
