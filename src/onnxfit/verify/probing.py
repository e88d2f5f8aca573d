"""Runs a model with inner tensors exposed, or fed from outside."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

import onnx_ir as ir

from onnxfit.graph.facts import fact
from onnxfit.graph.runtime import RunError, Session
from onnxfit.verify.samples import Sample

FED = "{}/fed"


def tensors_of(model: ir.Model) -> dict[str, ir.Value]:
    """The tensors that nodes of the main graph compute, by name and in order."""
    return {value.name: value for node in model.graph for value in node.outputs if value.name}


@contextlib.contextmanager
def probe(model: ir.Model, expose: Collection[str] = (), feed: Collection[str] = ()) -> Iterator[Session]:
    """A session that also returns the tensors in `expose`.

    The readers of each tensor in `feed` read an input named `FED.format(name)` instead.
    """
    copy = model.clone()
    known, tensors = tensors_of(model), {**copy.graph.initializers, **tensors_of(copy)}
    for node in copy.graph:
        node.name = None  # ONNX Runtime refuses repeated names, which other runtimes do not mind
    for name in feed:
        dtype = fact(known[name]).dtype
        source = ir.Value(name=FED.format(name), type=ir.TensorType(dtype) if dtype else None)
        copy.graph.inputs.append(source)
        for reader, index in list(tensors[name].uses()):
            reader.replace_input_with(index, source)
    copy.graph.outputs.extend(
        [tensors[name] for name in dict.fromkeys(expose) if not tensors[name].is_graph_output()]
    )
    with Session(copy) as session:
        yield session


def observe(model: ir.Model, samples: list[Sample]) -> None:
    """Records what the samples give each tensor that a rule has asked about. Raises RunError if it cannot."""
    watched = {name: value for name, value in tensors_of(model).items() if fact(value).watched}
    for value in model.graph.inputs:
        fact(value).samples = [sample.feeds[str(value.name)] for sample in samples]
    if not watched:
        return
    with probe(model, watched) as session:
        runs = []
        for sample in samples:
            try:
                results = session.run(sample.feeds)
            except RunError as error:
                raise RunError(f"{sample.name}: {error}") from None
            runs.append(results)
    for name, value in watched.items():
        fact(value).samples = [results[name] for results in runs]
