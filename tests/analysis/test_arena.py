from hypothesis import given, settings
from hypothesis import strategies as st

from onnxfit.analysis.arena import extent, place, plan
from onnxfit.analysis.program import Layer, Program, Tensor


def plainly_placed(lives):
    """The rule as it is stated, comparing each buffer with every other."""
    offsets = {}
    for buffer in sorted(lives, key=lambda buffer: -buffer.size):
        first, last = lives[buffer]
        rivals = [other for other in offsets if lives[other][0] <= last and first <= lives[other][1]]
        offsets[buffer] = min(
            start
            for start in [0, *(offsets[other] + other.size for other in rivals)]
            if all(start + buffer.size <= offsets[o] or offsets[o] + o.size <= start for o in rivals)
        )
    return offsets


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 40), st.integers(0, 40)), max_size=40))
def test_each_buffer_takes_the_lowest_gap(buffers):
    lives = {Tensor("", size): (first, first + length) for size, first, length in buffers}
    assert place(lives, lives) == plainly_placed(lives)


def test_buffers_of_one_size_go_in_the_worse_order_until_a_file_numbers_them():
    tensors = [Tensor("", size) for size in (3, 2, 2, 4, 1)]
    layers = [Layer((tensors[step],), (tensors[step + 1],)) for step in range(4)]
    programs = [Program(tensors[:1], tensors[-1:], layers, order) for order in (tensors, tensors[::-1], ())]
    forwards, backwards, unknown = (extent(plan(program).offsets) for program in programs)
    assert forwards != backwards
    assert unknown == max(forwards, backwards)
