import http.client
import os
import sys
import webbrowser
from urllib.parse import urlsplit

import onnx
import pytest

from tests.cases import fed, graph


@pytest.fixture
def model(tmp_path):
    return graph("t = Relu(x) y = Neg(t)", x=fed("n", 3)).save(tmp_path / "model.onnx")


def test_netron_gets_a_copy_with_shapes_on_loopback(cli, model, monkeypatch):
    if not os.environ.get("CI"):
        pytest.importorskip("netron")
    served, before = [], model.read_bytes()

    def visit(address):
        assert urlsplit(address).hostname == "127.0.0.1"
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request("GET", "/data/model.onnx")
        served.append(onnx.load_from_string(connection.getresponse().read()))
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", visit)
    assert cli("inspect", model, "--dim", "n=5", "--netron").exit_code == 0
    (described,) = served[0].graph.value_info
    assert [size.dim_value for size in described.type.tensor_type.shape.dim] == [5, 3]
    assert model.read_bytes() == before


def test_without_netron_the_extra_is_named(cli, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "netron", None)
    result = cli("inspect", model, "--netron")
    assert result.exit_code == 2
    assert "pip install netron" in result.stderr
