import numpy as np
import pytest

from onnxfit.graph.runtime import RunError, Session
from tests.cases import fed, node

MODEL = node("Neg", fed(2)).model.SerializeToString()
FEEDS = {"x": np.float32([1, -2])}


def test_a_crash_is_an_error_and_the_session_outlives_it(crash_worker):
    with Session(MODEL) as session:
        crash_worker()
        with pytest.raises(RunError, match="crashed"):
            session.run(FEEDS)
        assert session.run(FEEDS)["y"].tolist() == [-1, 2]


def test_closing_a_session_after_an_unnoticed_crash_is_no_error(crash_worker):
    with Session(MODEL) as session:
        found = session.run(FEEDS)
        crash_worker()
    assert found["y"].tolist() == [-1, 2]


def test_an_error_is_one_line_without_the_status_code():
    with Session(MODEL) as session, pytest.raises(RunError, match=r"^Got invalid dimensions[^\n]*$"):
        session.run({"x": np.zeros(3, np.float32)})


def test_a_model_that_is_refused():
    with pytest.raises(RunError, match="protobuf"):
        Session(b"no model")
