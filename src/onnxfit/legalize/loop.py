"""The legalizer: for each fault, try the rewrites, and keep one only if all that it emits ends legal."""

from __future__ import annotations

from dataclasses import dataclass, field

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.editor import Editor, is_alive, with_bodies
from onnxfit.graph.facts import Decline
from onnxfit.legalize.scan import Hit, Scanner
from onnxfit.rules import CURES, rewrites_for
from onnxfit.rules.registry import Rewrite
from onnxfit.targets import Target

Chain = frozenset[tuple[Rewrite, str]]
"""The rewrites that led to a node, each with the operator that it replaced. None may recur."""


@dataclass(frozen=True)
class Step:
    """A rewrite that was kept."""

    rewrite: Rewrite
    construct: str | None
    place: str
    tensors: tuple[str, ...] = ()
    """The names of the tensors that it now computes."""
    caveats: tuple[str, ...] = ()


@dataclass
class Record:
    """What legalizing did, and why it left the rest."""

    steps: list[Step] = field(default_factory=list)
    cured_by: dict[tuple[str, str | None], Step] = field(default_factory=dict)
    reasons: dict[tuple[str, str | None], str] = field(default_factory=dict)


def legalize(model: ir.Model, target: Target, record: Record) -> None:
    """Cures in place all that can be cured."""
    legalizer = Legalizer(model, target, record)
    # A cure can bring on a fault of the file (a new constant) or complete a pattern further on.
    while legalizer.cure_file() | legalizer.cure_nodes():
        pass


class Legalizer:
    def __init__(self, model: ir.Model, target: Target, record: Record) -> None:
        self.model, self.record = model, record
        self.scanner, self.editor = Scanner(model, target), Editor(model)
        self._applied: list[Step] = []
        self._kept: set[tuple[str, str | None, str]] = set()

    def cure_file(self) -> bool:
        before = [hit for hit in self.scanner.of_file() if hit.blocks]
        for fault in {id(hit.fault): hit.fault for hit in before}.values():
            for rewrite in CURES[fault.construct]:
                rewrite.function(self.editor, **fault.parameters)
        remaining = {hit.key for hit in self.scanner.of_file()} if before else set()
        cured = [hit for hit in before if hit.key not in remaining and CURES[hit.fault.construct]]
        for hit in cured:
            self._note(hit, Step(CURES[hit.fault.construct][0], hit.fault.construct, hit.place))
        return bool(cured)

    def cure_nodes(self) -> bool:
        changed = False
        for node in list(self.model.graph.all_nodes()):
            hits = self.scanner.blocking_at(node) if is_alive(node) else []
            # A fault that comes back at one place would come back for ever.
            if not hits or (attempt := (*hits[0].key, node.op_type)) in self._kept:
                continue
            tensors = tuple(str(value.name) for value in node.outputs if facts.is_used(value))
            if reason := self._cure(node, hits[0], frozenset()):
                self.record.reasons.update(dict.fromkeys((hit.key for hit in hits), reason))
            else:
                self._kept.add(attempt)
                self._note_all(hits, tensors)
                changed = True
            self._applied.clear()
            self.editor.commit()
        return changed

    def _note_all(self, hits: list[Hit], tensors: tuple[str, ...]) -> None:
        caveats = tuple(dict.fromkeys(caveat for step in self._applied for caveat in step.caveats))
        for hit in hits:
            own = (step for step in self._applied if step.construct == hit.fault.construct)
            self._note(
                hit,
                Step(next(own, self._applied[0]).rewrite, hit.fault.construct, hit.place, tensors, caveats),
            )

    def _note(self, hit: Hit, step: Step) -> None:
        self.record.steps.append(step)
        self.record.cured_by[hit.key] = step

    def _cure(self, node: ir.Node, hit: Hit, chain: Chain) -> str | None:
        """Replaces the node by legal ones, or leaves all as it was and returns the reason."""
        reasons = []
        for rewrite in rewrites_for(hit.fault.construct, node):
            if (rewrite, node.op_type) in chain:
                continue
            mark, steps = self.editor.mark(), len(self._applied)
            try:
                self._apply(rewrite, node, hit, chain | {(rewrite, node.op_type)})
            except Decline as reason:
                self.editor.undo(mark)
                del self._applied[steps:]
                reasons.append(str(reason))
            else:
                return None
        return next(filter(None, reasons), "no exact rewrite is known")

    def _apply(self, rewrite: Rewrite, node: ir.Node, hit: Hit, chain: Chain) -> None:
        op = self.editor.builder()
        try:
            built = rewrite.function(node, op)
            readers = dict.fromkeys(use.node for value in node.outputs for use in value.uses())
            known = {found.key for reader in readers for found in self.scanner.blocking_at(reader)}
            added = self.editor.replace(node, op, [built] if isinstance(built, ir.Value) else built)
        except Decline:
            op.discard()
            raise
        self._applied.append(Step(rewrite, hit.fault.construct, hit.place, caveats=tuple(op.caveats)))
        for other in [*(inner for new in added for inner in with_bodies(new)), *readers]:
            hits = self.scanner.blocking_at(other) if is_alive(other) else []
            new = [found for found in hits if other not in readers or found.key not in known]
            if new and (reason := self._cure(other, new[0], chain)):
                raise Decline(f"its rewrite meets {new[0].fault.construct} ({new[0].detail}): {reason}")
