"""Moves a running value between a variable and the array element that it belongs to.

In `s = x; for k: s -= ...; a[i][j] = s` the variable ties the loop to what is around it. Kept in
`a[i][j]` instead, the loop can be opened and cut. Once the blocks are made, a loop that updates
one element again and again gets its variable back.
"""

from __future__ import annotations

from collections.abc import Sequence

from xcc.ir.build import i64, op
from xcc.ir.nodes import Assign, Body, Expr, For, If, Load, Opcode, Stmt, Store
from xcc.ir.records import replace
from xcc.ir.walk import assigned_in, breaks_out, read_in, statements, substitute_in, variables
from xcc.polyhedral.accesses import Access
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.inspector import accesses_of
from xcc.polyhedral.nest import Dimension, Statement, is_long
from xcc.polyhedral.poly import Atom, varying
from xcc.polyhedral.problem import may_meet
from xcc.polyhedral.rehearsal import is_to, through_variable


class Holder:
    """Expects each `Site.group` to be the number of an access, and each array that is written to have a layout."""

    def __init__(self, draft: Draft) -> None:
        self._accesses = draft.model.accesses
        self._arrays = draft.arrays
        self._names = draft.names

    def _made(self, body: Sequence[Stmt]) -> list[Access]:
        return [access for stmt in statements(body) for access in accesses_of(stmt, self._accesses)]

    def _is_alone(self, element: Access, others: Sequence[Access], indices: Sequence[Atom]) -> bool:
        """Whether those indices fix the element, and none of `others` touches it meanwhile."""
        rivals = [other for other in others if other.root == element.root]
        is_fixed = set(varying(element.address)) <= set(indices)
        return is_fixed and not any(may_meet(self._arrays, element, other, indices) for other in rivals)

    def in_memory(self, body: Body, dims: Sequence[Dimension]) -> Body:
        """The body of an opened loop, with such variables kept in their elements."""
        if breaks_out(body):
            return body
        for at, loop in enumerate(body):
            if isinstance(loop, For) and is_long(loop) and not breaks_out(loop.body):
                changed = self._loop_in_memory(body[:at], loop, body[at + 1 :], [dim.index for dim in dims])
                if changed:
                    return self.in_memory(changed, dims)
        return body

    def _loop_in_memory(self, before: Body, loop: For, after: Body, indices: Sequence[Atom]) -> Body | None:
        shared = set(assigned_in((loop,))) & {*assigned_in((*before, *after)), *read_in((*before, *after))}
        end = next((at for at, stmt in enumerate(after) if isinstance(stmt, Store)), None)
        if len(shared) != 1 or end is None or not before:
            return None
        running, start, store = shared.pop(), before[-1], after[end]
        assert isinstance(store, Store)
        if not self._made((store,)):  # it goes to a buffer
            return None
        if not isinstance(start, Assign) or start.target != running or store.value.type is not running.type:
            return None
        updates = [stmt for stmt in statements(loop.body) if running in assigned_in((stmt,))]
        is_last = updates == [loop.body[-1]] and isinstance(update := loop.body[-1], Assign)
        elsewhere = (*read_in(before), *assigned_in((*before[:-1], *after)), *read_in(after[end + 1 :]))
        if not is_last or running in elsewhere or set(variables(store.address)) & set(assigned_in((loop, *after))):
            return None
        # The store is sure to come, so the element may be written early if nothing looks at it before then.
        if not self._is_alone(self._made((store,))[0], self._made((loop, *after[:end])), indices):
            return None
        assert isinstance(update, Assign)

        def reading(body: Body) -> Body:
            fetched = self._names.var(running.name, running.type)
            return (Load(fetched, store.address, store.site), *substitute_in(body, {running: fetched}))

        each = reading((*loop.body[:-1], replace(store, value=update.value)))
        ending = reading(after[: end + 1])
        return (*before[:-1], replace(store, value=start.value), replace(loop, body=each), *ending, *after[end + 1 :])

    def in_registers(self, loop: For, statement: Statement, indices: Sequence[Expr]) -> Body:
        """`loop` runs nothing but `statement`, at those indices."""
        fixed = [atom for atom, at in zip(statement.indices, indices, strict=True) if loop.index not in variables(at)]
        changing = set(assigned_in((loop,)))
        loads: list[Stmt] = []
        stores: list[Stmt] = []
        for store in loop.body:
            if not isinstance(store, Store) or not changing.isdisjoint(variables(store.address)):
                continue
            same = [stmt for stmt in statements(loop.body) if is_to(stmt, store)]
            others = [
                a for stmt in statements(loop.body) if stmt not in same for a in accesses_of(stmt, self._accesses)
            ]
            if store in same and self._made((store,)) and self._is_alone(self._made((store,))[0], others, fixed):
                held = self._names.var("held", store.value.type)
                loads.append(Load(held, store.address, store.site))
                stores.append(replace(store, value=held))
                loop = replace(loop, body=through_variable(loop.body, same, held))
        return (If(op(Opcode.SGT, loop.count, i64(0)), (*loads, loop, *stores)),) if loads else (loop,)
