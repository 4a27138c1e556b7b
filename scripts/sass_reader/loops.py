"""Finds a kernel's main loop, and counts the instructions of one trip through it.

A loop has many paths, since kernels branch on dtypes, modes and edges. Only the paths that move the
most bytes and call no function are counted, because those are the ones for whole, aligned vectors.
Nothing here knows which branches go together, so the result is a range that holds the true count.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sass_reader.kernels import Instruction, Kernel

_JUMPS = ("BRA", "BRX", "EXIT", "RET")


@dataclass(frozen=True)
class Route:
    """Narrows the paths. The patterns are searched for in the text of each instruction."""

    through: tuple[str, ...] = ()  # A path must have an instruction for each of these.
    avoiding: tuple[str, ...] = ()
    inner_trips: int = 1  # Of the loops inside the main loop that touch global memory.
    # The main loop is the innermost one around the widest accesses. `around` names other
    # instructions for that. `whole_task` takes the outermost loop, and so counts the setting up.
    around: str | None = None
    whole_task: bool = False


class Count(NamedTuple):
    """A warp's instructions for each 512 bytes that it loads or stores."""

    fewest: int
    most: int


class Flow:
    """A kernel's basic blocks and loops. A block is known by the place of its first instruction."""

    def __init__(self, kernel: Kernel) -> None:
        code = kernel.code
        jumps = (i + 1 for i, each in enumerate(code) if each.opcode.startswith(_JUMPS))
        starts = sorted({0, len(code), *kernel.labels.values(), *jumps})
        self._blocks = {start: code[start:end] for start, end in pairwise(starts)}
        self._next = {start: self._successors(start, kernel.labels) for start in self._blocks}
        self._order = self._reverse_postorder()
        self._loops = self._natural_loops()
        self.widest_load = self._widest(self._blocks, "loads")
        self.widest_store = self._widest(self._blocks, "stores")

    def count(self, route: Route) -> Count | None:
        """Of the main loop, or None if the route has no path.

        The candidates are the innermost loops around the widest loads, or around the widest stores
        where only those are wide. A kernel with none is one trip. The candidate that moves the most
        bytes is the main loop. Several may tie, such as the copies of a loop for each dtype.
        """
        ends = [
            end
            for head, body in self._candidates(route).items()
            for end in self._trips(head, body, route).items()
        ]
        moved = max((each for each, _ in ends), default=0)
        if moved == 0:
            return None
        lengths = [length for each, pair in ends if each == moved for length in pair]
        # A warp moves 512 bytes when each of its threads moves 16.
        return Count(round(min(lengths) * 16 / moved), round(max(lengths) * 16 / moved))

    def _successors(self, start: int, labels: dict[str, int]) -> list[int]:
        block = self._blocks[start]
        last, following = block[-1], [start + len(block)]
        if last.opcode.startswith(_JUMPS):
            is_conditional = last.predicate or re.match(r"[!~]?U?[PR]\d, ", last.operands)
            targets = [labels[label] for label in re.findall(r"\.L_x_\d+", last.operands)]
            following = targets + (following if is_conditional else [])
        return [each for each in following if each in self._blocks]

    def _reverse_postorder(self) -> dict[int, int]:
        """Numbers the reachable blocks so that only the edges that close loops lead backwards."""
        finished, seen, stack = [], {0}, [(0, iter(self._next[0]))]
        while stack:
            following = next((each for each in stack[-1][1] if each not in seen), None)
            if following is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(self._next[following])))
        return {block: place for place, block in enumerate(reversed(finished))}

    def _natural_loops(self) -> dict[int, set[int]]:
        """The blocks of each loop, by its head."""
        before: dict[int, list[int]] = {block: [] for block in self._order}
        for block in self._order:
            for following in self._next[block]:
                before[following].append(block)
        loops = {}
        for head, place in self._order.items():
            waiting = [block for block in before[head] if self._order[block] >= place]
            if waiting:
                loops[head] = {head}
            while waiting:
                block = waiting.pop()
                if block not in loops[head] and self._order[block] > place:
                    loops[head].add(block)
                    waiting += before[block]
        return loops

    def _widest(self, blocks: Iterable[int], access: str) -> int:
        widths = (getattr(each, access) for block in blocks for each in self._blocks[block])
        return max(widths, default=0)

    def _candidates(self, route: Route) -> dict[int | None, set[int]]:
        access = "loads" if self.widest_load >= self.widest_store else "stores"
        widest = max(self.widest_load, self.widest_store)

        def is_marked(block: int) -> bool:
            if route.around is None:
                return self._widest([block], access) == widest
            return bool(_matching(self._blocks[block], (route.around,)))

        choose = max if route.whole_task else min
        heads = {
            choose(around, key=lambda head: len(self._loops[head]))
            for block in filter(is_marked, self._order)
            if (around := [head for head, body in self._loops.items() if block in body])
        }
        return {head: self._loops[head] for head in heads} or {None: set(self._order)}

    def _trips(self, head: int | None, body: set[int], route: Route) -> dict[int, tuple[int, int]]:
        """The lengths of the shortest and the longest trip, by the bytes that they move."""
        repeated = {
            block
            for inner in self._loops.values()
            if inner < body and (self._widest(inner, "loads") or self._widest(inner, "stores"))
            for block in inner
        }
        # The paths that reach each block, by their bytes and by the patterns that they have met.
        paths: dict[int, dict[tuple[int, int], tuple[int, int]]] = {block: {} for block in body}
        paths[head or 0][0, 0] = (0, 0)
        trips: dict[int, tuple[int, int]] = {}
        for block in sorted(body, key=self._order.__getitem__):
            code = self._blocks[block]
            avoided = _matching(code, ("^CALL", *route.avoiding))
            if not all(each.predicate for each in avoided):
                continue
            times = route.inner_trips if block in repeated else 1
            moves = _bytes_moved(each for each in code if each not in avoided)
            meets = sum(1 << i for i, text in enumerate(route.through) if _matching(code, (text,)))
            is_last = code[-1].opcode == "EXIT" if head is None else head in self._next[block]
            for (moved, met), (fewest, most) in paths[block].items():
                moved, met = moved + times * moves, met | meets
                lengths = (fewest + times * len(code), most + times * len(code))
                if is_last and met == (1 << len(route.through)) - 1:
                    trips[moved] = _span(trips.get(moved), lengths)
                for following in self._next[block]:
                    if following in body and self._order[following] > self._order[block]:
                        there = paths[following]
                        there[moved, met] = _span(there.get((moved, met)), lengths)
        return trips


def _bytes_moved(code: Iterable[Instruction]) -> int:
    """Of the accesses under a predicate and those under its negation, only the larger count."""
    under: Counter[str] = Counter()
    for each in code:
        under[each.predicate] += each.loads + each.stores
    names = {predicate.lstrip("!") for predicate in under}
    return sum(max(under[name], under[f"!{name}"]) for name in names)


def _matching(code: list[Instruction], patterns: tuple[str, ...]) -> list[Instruction]:
    search = re.compile("|".join(patterns)).search
    return [each for each in code if search(f"{each.opcode} {each.operands}")]


def _span(known: tuple[int, int] | None, new: tuple[int, int]) -> tuple[int, int]:
    return new if known is None else (min(known[0], new[0]), max(known[1], new[1]))
