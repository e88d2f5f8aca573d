from hypothesis import given
from hypothesis import strategies as st

from onnxfit.analysis.order import orders
from onnxfit.analysis.program import Layer, Program, Tensor, demands


def program(*layers):
    """Each layer is the size of its result and the numbers of the tensors that it reads; 0 is the input."""
    tensors = [Tensor("", 1), *(Tensor("", size) for size, *_ in layers)]
    made = [
        Layer(tuple(tensors[n] for n in reads), (tensors[at],)) for at, (_, *reads) in enumerate(layers, 1)
    ]
    return Program((tensors[0],), (tensors[-1],), made)


def peaks(found):
    return [max(demands(each)) for each in orders(found)]


def test_one_branch_is_finished_before_the_next():
    found = peaks(program((100, 0), (100, 0), (1, 1), (1, 2), (1, 3, 4)))
    assert (found[0], min(found)) == (201, 102)


def test_the_hungrier_branch_goes_first():
    found = peaks(program((50, 0), (100, 0), (1, 2), (1, 1, 3)))
    assert (found[0], min(found)) == (151, 102)


def test_a_layer_that_frees_memory_runs_early():
    found = peaks(program((100, 0), (1, 1), (100, 2), (1, 3), (1, 1), (1, 4, 5)))
    assert (found[0], min(found)) == (201, 102)


def test_a_long_chain_needs_no_recursion():
    assert peaks(program(*((1, step) for step in range(5000)))) == [2]


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=20)
)
def test_every_order_is_a_valid_one(layers):
    original = program(*((size, a % at, b % at) for at, (size, a, b) in enumerate(layers, 1)))
    for each in orders(original):
        assert sorted(map(id, each.layers)) == sorted(map(id, original.layers))
        ready = set(each.inputs)
        for layer in each.layers:
            assert ready.issuperset(layer.reads)
            ready.update(layer.writes)
