from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from onnxfit.analysis.arena import place, plan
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


def test_among_buffers_of_one_size_the_highest_number_chooses_first():
    first, second = Tensor("", 16), Tensor("", 16)
    born = Program((first,), (second,), [Layer((first,), (second,))])
    assert plan(born).offsets == {second: 0, first: 16}
    assert plan(replace(born, numbered=[second, first])).offsets == {first: 0, second: 16}
