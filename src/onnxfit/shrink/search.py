"""Chooses the cheapest options with which a program fits in a given RAM.

Options are proposed by their estimates and judged by the real plan, since the gaps that placing leaves in
the arena, and the bookkeeping for all the new layers, can outweigh what a finer split saves.
"""

from __future__ import annotations

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnxfit.analysis.arena import bookkeeping, plan
from onnxfit.analysis.layers import Copies
from onnxfit.analysis.order import orders
from onnxfit.analysis.program import Program, demands
from onnxfit.shrink import channels, padding, patches
from onnxfit.shrink.parts import Option, Survey, Technique

_CHEAPEST_FIRST = {
    padding.NAMED_PADDING: padding.options,
    channels.NO_CONCAT: channels.concat_options,
    channels.GROUPS: channels.group_options,
    patches.PATCHES: patches.options,
}
_GOAL_STEP = 1.02
_REFINED = 4
_ALTERNATIVES = 8
_REFINING_EFFORT = 20_000  # layers that are placed, in all

Options = tuple[Option, ...]


class _Prices(NamedTuple):
    """What else counts against an option, in shares of the model's MACs."""

    layer: float
    """For each further layer, which costs a call and bookkeeping."""
    crowding: float
    """For each layer that comes up to the goal, where a gap in the arena hurts most."""


_PRICES = (_Prices(5e-5, 0), _Prices(1e-3, 5e-2))


@dataclass(frozen=True)
class Choice:
    ordered: Program
    """The original layers, in the order in which they are to run."""
    options: Options
    ram: int

    @property
    def program(self) -> Program:
        layers = list(self.ordered.layers)
        for option in reversed(self.options):
            layers[option.start : option.stop] = option.parts()
        return replace(self.ordered, layers=layers)


@dataclass(frozen=True)
class Shortfall:
    lowest: int
    """The least RAM that any choice needs."""
    tightest: Program
    """The one with the lowest peak. What is alive there is what nothing could split."""


def choose(program: Program, copies: Copies, ram: int, banned: Collection[Technique]) -> Choice | Shortfall:
    """The first choice that fits."""
    tried = []
    for choice in _choices(program, copies, banned):
        if choice.ram <= ram:
            return _without_needless(choice, ram)
        tried.append(choice)
    tightest = min((choice.program for choice in tried), key=_peak)
    return Shortfall(min(choice.ram for choice in tried), tightest)


def _choices(program: Program, copies: Copies, banned: Collection[Technique]) -> Iterator[Choice]:
    """Cheapest first. They do not depend on the budget, so the lowest RAM reported can be asked for."""
    reordered = [Choice(ordered, (), plan(ordered).ram) for ordered in orders(program)]
    yield from reordered
    ordered = min((choice.ordered for choice in reordered), key=_peak)
    search = _Search(Survey(ordered, copies))
    for technique, offers in _CHEAPEST_FIRST.items():
        if technique not in banned:
            search.consider(offers(search.survey))
            yield from search.sweep()
    # What is alive at once and the bookkeeping tell how low a choice could get, were its gaps closed.
    for options in heapq.nsmallest(_REFINED, search.proposed, key=search.floor):
        yield from search.refine(search.judge(options))
    yield from map(search.judge, list(search.proposed)[-1:])  # that of the lowest peak


def _without_needless(choice: Choice, ram: int) -> Choice:
    for option in sorted(choice.options, key=lambda option: -option.more_macs):
        fewer = replace(choice, options=tuple(other for other in choice.options if other is not option))
        if _floor(program := fewer.program) <= ram and (needed := plan(program).ram) <= ram:
            choice = replace(fewer, ram=needed)
    return choice


def _peak(program: Program) -> int:
    return max(demands(program), default=0)


def _floor(program: Program) -> int:
    return _peak(program) + bookkeeping(program)


class _Search:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.proposed: dict[Options, None] = {}
        self._lowest, self._effort = math.inf, 0
        self._macs = max(sum(layer.macs for layer in survey.layers), 1)
        self._by_start: defaultdict[int, list[Option]] = defaultdict(list)
        self._by_stop: defaultdict[int, list[Option]] = defaultdict(list)
        self.floor = functools.cache(lambda options: _floor(self._program(options)))
        self._ram = functools.cache(lambda options: plan(self._program(options)).ram)

    def _program(self, options: Options) -> Program:
        return Choice(self.survey.program, options, 0).program

    def judge(self, options: Options) -> Choice:
        choice = Choice(self.survey.program, options, self._ram(options))
        self._lowest = min(self._lowest, choice.ram)
        return choice

    def consider(self, options: Iterator[Option]) -> None:
        for option in options:
            self._by_start[option.start].append(option)
            self._by_stop[option.stop].append(option)

    def sweep(self) -> Iterator[Choice]:
        """The cheapest choices for lower and lower peaks, but for those that cannot be the best so far."""
        for goal in self._goals():
            for prices in _PRICES:
                if (options := self._cheapest(goal, prices)) and options not in self.proposed:
                    self.proposed[options] = None
                    if self.floor(options) < self._lowest:
                        yield self.judge(options)

    def refine(self, choice: Choice) -> Iterator[Choice]:
        """Drops or exchanges one option after another, wherever that lowers the RAM."""
        for option in choice.options:
            others = [other for other in choice.options if other is not option]
            for instead in self._alternatives(option, choice):
                rest = (other for other in others if not any(map(other.overlaps, instead)))
                options = tuple(sorted([*rest, *instead], key=lambda each: each.start))
                if self._effort < _REFINING_EFFORT and self.floor(options) < self._lowest:
                    self._effort += len(self.survey.layers) + sum(each.more_layers for each in options)
                    if self._ram(options) < choice.ram:
                        yield (choice := self.judge(options))

    def _alternatives(self, option: Option, choice: Choice) -> list[Options]:
        room = _peak(choice.program)
        rivals = (other for other in self._by_start[option.start] if other.peak <= room)
        return [(), *zip(heapq.nsmallest(_ALTERNATIVES, rivals, key=lambda other: other.more_layers))]

    def _goals(self) -> list[int]:
        """From the present peak down to the lowest that the options can reach."""
        lowest = [0]
        for stop, demand in enumerate(self.survey.demands, 1):
            through_options = (max(lowest[option.start], option.peak) for option in self._by_stop[stop])
            lowest.append(min([max(lowest[-1], demand), *through_options]))
        if not lowest[-1]:
            return []
        steps = int(math.log(max(self.survey.demands) / lowest[-1], _GOAL_STEP))
        return [int(lowest[-1] * _GOAL_STEP**step) for step in range(steps, -1, -1)]

    def _cheapest(self, goal: int, prices: _Prices) -> Options:
        """What keeps every layer within `goal` at the least cost: a shortest path along the layers."""

        def crowding(peak: int) -> float:
            return prices.crowding * (peak / goal) ** 4 if peak <= goal else math.inf

        costs, last = [0.0], list[Option | None]([None])
        for stop, demand in enumerate(self.survey.demands, 1):
            least, chosen = costs[-1] + crowding(demand), None
            for option in (option for option in self._by_stop[stop] if option.peak <= goal):
                own = option.more_macs / self._macs + option.more_layers * prices.layer
                if (
                    cost := costs[option.start] + own + (stop - option.start) * crowding(option.peak)
                ) < least:
                    least, chosen = cost, option
            costs.append(least)
            last.append(chosen)
        options, stop = [], len(self.survey.demands)
        while stop:
            options.append(chosen := last[stop])
            stop = stop - 1 if chosen is None else chosen.start
        return tuple(filter(None, reversed(options)))
