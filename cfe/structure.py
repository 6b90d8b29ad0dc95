"""Turns a reducible control-flow graph into nested blocks and loops.

The method follows the dominator tree: a node with one way in is written where it is
branched to, and any other after a `Block` that its predecessors break out of. Here the
ways out of a loop also come after it, so that a loop's body holds only what repeats.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from xcc.ir.build import Names
from xcc.ir.nodes import Block, Body, Break, Loop
from xcc.ir.verdict import Loc, Reason, Refuse

Node = TypeVar("Node", bound=Hashable)


class Graph(Generic[Node]):
    """`successors` lists a node once for each edge, and `place` orders nodes as the source does."""

    def __init__(self, entry: Node, successors: Callable[[Node], Sequence[Node]], place: Callable[[Node], int]) -> None:
        self._entry = entry
        self._successors: dict[Node, Sequence[Node]] = {}
        self.order = self._reverse_postorder(successors)
        self._rank = {node: rank for rank, node in enumerate(self.order)}
        self._forward: dict[Node, list[Node]] = defaultdict(list)
        self._latches: dict[Node, list[Node]] = defaultdict(list)
        for node in self.order:
            for successor in self._successors[node]:
                (self._forward if self._rank[successor] > self._rank[node] else self._latches)[successor].append(node)
        self._dominator = {entry: entry}
        for node in self.order[1:]:
            self._dominator[node] = self.common_dominator(self._forward[node])
        # Outer loops come first.
        self.loops = {header: self._natural_loop(header) for header in self.order if header in self._latches}
        self._after_loop: dict[Node, list[Node]] = defaultdict(list)
        self._after_node: dict[Node, list[Node]] = defaultdict(list)
        self._place_nodes(place)

    def _reverse_postorder(self, successors: Callable[[Node], Sequence[Node]]) -> list[Node]:
        self._successors[self._entry] = successors(self._entry)
        finished, stack = [], [(self._entry, list(self._successors[self._entry]))]
        while stack:
            _, waiting = stack[-1]
            if not waiting:
                finished.append(stack.pop()[0])
            elif (successor := waiting.pop()) not in self._successors:
                self._successors[successor] = successors(successor)
                stack.append((successor, list(self._successors[successor])))
        return finished[::-1]

    def __contains__(self, node: Node) -> bool:
        return node in self._rank

    def common_dominator(self, nodes: Iterable[Node]) -> Node:
        common, *others = nodes
        for node in others:
            other = node
            while other != common:
                if self._rank[other] > self._rank[common]:
                    other = self._dominator[other]
                else:
                    common = self._dominator[common]
        return common

    def _natural_loop(self, header: Node) -> set[Node]:
        if self.common_dominator([header, *self._latches[header]]) != header:
            raise Refuse(Reason.IRREGULAR_CONTROL, "a jump leads into the middle of a loop")
        members, pending = {header}, list(self._latches[header])
        while pending:
            if (node := pending.pop()) not in members:
                members.add(node)
                pending += self._forward[node] + self._latches.get(node, [])
        return members

    def _place_nodes(self, place: Callable[[Node], int]) -> None:
        enclosing: dict[Node, list[Node]] = defaultdict(list)
        follows = set()
        for header, members in self.loops.items():
            for node in members:
                enclosing[node].append(header)
            # What follows a loop in the source is its last way out; `{ x = 1; break; }` is an earlier one.
            if exits := [to for node in members for to in self._successors[node] if to not in members]:
                follows.add(max(exits, key=place))
        for node in self.order[1:]:
            if node in follows or len(self._forward[node]) > 1:
                parent = self._dominator[node]
                left = [header for header in enclosing[parent] if node not in self.loops[header]]
                (self._after_loop[left[0]] if left else self._after_node[parent]).append(node)

    def structure(
        self, names: Names, emit: Callable[[Node, Callable[[Node], Body]], Body], loop_loc: Callable[[Node], Loc]
    ) -> Body:
        """`emit(node, goto)` gives a node's statements, ending in `goto(successor)` for each edge.

        It is called after the calls for the node's dominators have begun.
        """
        ahead = {
            node: names.label()
            for table in (self._after_loop, self._after_node)
            for nodes in table.values()
            for node in nodes
        }
        again = {header: names.label() for header in self.loops}

        def followed(body: Body, nodes: list[Node]) -> Body:
            for node in nodes:
                body = (Block(ahead[node], body), *tree(node))
            return body

        def tree(node: Node) -> Body:
            def goto(to: Node) -> Body:
                if self._rank[to] <= self._rank[node]:
                    return (Break(again[to]),)
                return (Break(ahead[to]),) if to in ahead else tree(to)

            body = followed(emit(node, goto), self._after_node.get(node, []))
            if node in self.loops:
                body = (Loop(names.label(), (Block(again[node], body),), loop_loc(node)),)
            return followed(body, self._after_loop.get(node, []))

        return tree(self._entry)
