"""Groups a graph's nodes into the layers that a microcontroller runtime would make of them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection, Sequence

import onnx_ir as ir

from onnxfit.analysis import cost
from onnxfit.analysis.arena import plan
from onnxfit.analysis.program import Layer, Program, Tensor, aligned
from onnxfit.graph import facts
from onnxfit.graph.bodies import reads
from onnxfit.graph.facts import Decline, fact
from onnxfit.graph.schemas import subgraphs
from onnxfit.graph.spelling import read_call
from onnxfit.graph.windows import Axis, Window
from onnxfit.rules.common import data_and_constant, operand

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
WINDOWED = ("AveragePool", "Conv", "MaxPool")

_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_NO_OPS = ("Dropout", "Identity")
_WITH_WEIGHTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_WITH_ACTIVATION = (*_WITH_WEIGHTS, "Add", "AveragePool", "MaxPool", "Mul", "Sub")
_FUSED_BOUNDS = ((0, math.inf), (0, 6), (-1, 1))

# Upper bounds for TensorFlow Lite Micro on a 64-bit host; benchmarks/microcontrollers.py compares them.
_PER_LAYER, _PER_TENSOR, _PER_CHANNEL = 160, 24, 8
PADDING_BOOKKEEPING = _PER_LAYER + 2 * _PER_TENSOR

Copies = Collection[str]
"""What the runtime copies although it need not: `padding`, `reshape`, `weights`."""


def program_of(graph: ir.Graph, copies: Copies) -> Program:
    return _Lowering(graph, copies).program()


def layer_bookkeeping(tensors: int, channels: int = 0, pads: bool = False) -> int:
    """For a layer that brings this many tensors, constants included, and for the one that `pads` for it.

    A convolution keeps two numbers for each of its channels.
    """
    return _PER_LAYER + tensors * _PER_TENSOR + channels * _PER_CHANNEL + pads * PADDING_BOOKKEEPING


def layers_around(op_type: str, operands: int) -> int:
    """Converters leave a Slice or a Concat channels-first, between layers that transpose and activate."""
    return {"Concat": 2 * operands + 1, "Slice": 1}.get(op_type, 0)


def padded_size(tensor: Tensor, axes: Sequence[Axis], copies: Copies) -> int:
    """The size of the padded copy that the runtime makes, or 0.

    TensorFlow Lite's kernels can pad only as SAME_UPPER. onnx2tf lets them where the node says so, or where
    it pads evenly and keeps its size.
    """
    if "padding" not in copies or tensor.shape is None or axes[0].auto_pad == "SAME_UPPER":
        return 0
    pads = [axis.pads() for axis in axes]
    keeps_size = all(axis.output_size() == axis.size and len(set(axis.pads())) == 1 for axis in axes)
    if keeps_size or not any(map(any, pads)):
        return 0
    sizes = (size + sum(pair) for size, pair in zip(tensor.shape[2:], pads, strict=True))
    return resized(tensor, (*tensor.shape[:2], *sizes)).size


def resized(tensor: Tensor, shape: Sequence[int], name: str = "") -> Tensor:
    """A tensor like this one but for its shape."""
    assert tensor.value is not None
    size = math.prod(shape) * facts.dtype(tensor.value).bitwidth // 8
    return Tensor(name or tensor.name, aligned(size), tuple(shape), tensor.value)


class _Lowering:
    def __init__(self, graph: ir.Graph, copies: Copies) -> None:
        self.graph, self.copies = graph, copies
        self.tensors: dict[ir.Value, Tensor] = {}
        running = [node for node in graph if not all(map(facts.is_static, node.outputs))]
        self.chains: dict[ir.Node, list[ir.Node]] = {}
        """For each layer's main node: it, and what is fused after it."""
        fused: set[ir.Node] = set()
        for node in running:
            if node not in fused:
                self.chains[node] = self._chain(node)
                fused.update(self.chains[node])

    def program(self) -> Program:
        inputs = tuple(self._input(value) for value in self.graph.inputs if not value.is_initializer())
        layers = [layer for chain in self.chains.values() if (layer := self._layer(chain))]
        outputs = tuple(self.tensors[value] for value in self.graph.outputs if value in self.tensors)
        return Program(inputs, outputs, layers)

    def _input(self, value: ir.Value) -> Tensor:
        """An input that is only quantized is taken to be fed as integers."""
        reader = _sole_reader(value, QUANTIZE)
        self.tensors[value] = tensor = _tensor(reader.outputs[0] if reader else value)
        tensor.name = str(value.name)
        return tensor

    def _operands(self, node: ir.Node) -> list[ir.Value]:
        own = (value for value in reads(node) if value.graph is self.graph and not facts.is_static(value))
        return list(dict.fromkeys(own))

    def _chain(self, node: ir.Node) -> list[ir.Node]:
        chain = [node]
        if node.domain or len(node.outputs) > 1:
            return chain
        while (reader := _sole_reader(chain[-1].outputs[0])) and _fuses(chain, reader):
            chain.append(reader)
        sources = [value.producer() for value in self._operands(node) if facts.is_float(value)]
        last = _sole_reader(chain[-1].outputs[0], QUANTIZE)
        if last and sources and all(source and source.op_type == DEQUANTIZE for source in sources):
            chain.append(last)
        return chain

    def _is_integer(self, main: ir.Node) -> bool:
        chain = self.chains.get(main, [])
        return len(chain) > 1 and chain[-1].op_type == QUANTIZE

    def _layer(self, chain: list[ir.Node]) -> Layer | None:
        main, operands = chain[0], self._operands(chain[0])
        if main.op_type == DEQUANTIZE and _only_feeds(main, self._is_integer):
            return None
        before: list[ir.Node] = []
        if self._is_integer(main):
            sources = [(value, value.producer() if facts.is_float(value) else None) for value in operands]
            before = [source for _, source in sources if source]
            operands = [operand(source) if source else value for value, source in sources]
        read = tuple(self.tensors[value] for value in operands if value in self.tensors)
        results = [value for value in chain[-1].outputs if value.name]
        written = tuple(self.tensors.setdefault(value, _tensor(value)) for value in results)
        if read and written and self._is_view(main):
            written[0].view_of = read[0].buffer
        padded = 0
        if main.op_type in WINDOWED and read and not (main.domain or main.meta["invalid"]):
            with contextlib.suppress(Decline):
                padded = padded_size(read[0], Window.of(main).axes, self.copies)
        inner = [plan(program_of(body, self.copies)) for body in subgraphs(main)]
        if inner:
            written += (Tensor(f"{facts.label(main)} (inside)", max(body.arena for body in inner)),)
        bookkeeping = _bookkeeping(chain, written, bool(padded)) + sum(body.bookkeeping for body in inner)
        macs = cost.macs(main) or 0
        return Layer(read, written, (*before, *chain), main, macs, bookkeeping, facts.label(main), padded)

    def _is_view(self, main: ir.Node) -> bool:
        if main.op_type == QUANTIZE:
            return operand(main).is_graph_input() and _sole_reader(operand(main)) is main
        if main.op_type == DEQUANTIZE:  # an output is taken to be read as integers
            return all(self._is_integer(use.node) for use in main.outputs[0].uses())
        return main.op_type in _NO_OPS or (main.op_type in _RESHAPES and "reshape" not in self.copies)


def _bookkeeping(chain: list[ir.Node], written: tuple[Tensor, ...], pads: bool) -> int:
    main = chain[0]
    shape = written[0].shape if written and "Conv" in main.op_type else None
    tensors = len(written) + sum(map(facts.is_static, main.inputs))
    total = layer_bookkeeping(tensors, shape[1] if shape else 0, pads)
    if main.op_type in ("Gemm", "MatMul") and any(map(is_activation, chain)):
        total += layer_bookkeeping(1)  # onnx2tf leaves this one a layer of its own
    return total + layers_around(main.op_type, len(main.inputs)) * layer_bookkeeping(2)


def _tensor(value: ir.Value) -> Tensor:
    size = cost.byte_size(value)
    shape = None if size is None else facts.fixed_shape(value)
    return Tensor(str(value.name), aligned(size or 0), shape, value)


def _sole_reader(value: ir.Value, *operators: str) -> ir.Node | None:
    if len(value.uses()) != 1 or value.is_graph_output():
        return None
    node = next(iter(value.uses())).node
    others_are_constant = all(other in (None, value) or facts.is_static(other) for other in node.inputs)
    fits = node.graph is value.graph and others_are_constant and node.op_type in (operators or [node.op_type])
    return node if fits else None


def _only_feeds(node: ir.Node, wanted: Callable[[ir.Node], bool]) -> bool:
    result = node.outputs[0]
    return not result.is_graph_output() and all(wanted(use.node) for use in result.uses())


def _fuses(chain: list[ir.Node], reader: ir.Node) -> bool:
    """Whether converters fold `reader` into the kernel: a scale or a shift by channel, then an activation."""
    if reader.domain or is_activation(chain[-1]):
        return False
    if is_activation(reader):
        return chain[0].op_type in _WITH_ACTIVATION
    shape = fact(chain[-1].outputs[0]).shape
    if chain[0].op_type not in _WITH_WEIGHTS or not shape or shape != fact(reader.outputs[0]).shape:
        return False
    axis = 1 if "Conv" in chain[0].op_type else len(shape) - 1
    if reader.op_type == "BatchNormalization":
        return axis == 1 and len(reader.outputs) == 1
    if (operands := data_and_constant(reader, ("Add", "Mul"))) is None:
        return False
    sizes = fact(operands[1]).shape or ()
    return all(size == 1 or index == axis for index, size in enumerate(sizes, len(shape) - len(sizes)))


def is_activation(node: ir.Node) -> bool:
    """Whether it is one of those that kernels apply as they write."""
    if node.op_type != "Clip":
        return node.op_type == "Relu"
    call = read_call(node)
    bounds = [(call.input(1), -math.inf), (call.input(2), math.inf)]
    with contextlib.suppress(Decline, ValueError):
        return (
            tuple(facts.array(given).item() if given else absent for given, absent in bounds) in _FUSED_BOUNDS
        )
    return False
