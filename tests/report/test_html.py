"""The page, in headless Chromium."""

import os
import shutil
from importlib.util import find_spec

import onnx
import pytest
from onnx import helper

from tests.cases import fed, graph, node
from tests.shrink.test_budget import stem

CHROMIUM = shutil.which("chromium")
MARKUP = "</script><script>document.title='run'</script><img src=x onerror=alert(1)><!--{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM and find_spec("playwright")) and not os.environ.get("CI"):
        pytest.skip("it needs Chromium and Playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def report(browser, cli, tmp_path):
    """Runs a command with --html and opens the page, which must fetch nothing and raise nothing."""
    context, trouble = browser.new_context(offline=True), []

    def opened(*words, status=0):
        assert cli(*words, "--html", "the report.html").exit_code == status
        page, address = context.new_page(), (tmp_path / "the report.html").as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(str(happened)))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert trouble == []


def column(page, number):
    return page.locator(f".scroller tbody td:nth-child({number})").all_text_contents()


def readout(page, title, across, down):
    figure = page.locator("figure", has_text=title)
    box = figure.locator("canvas").bounding_box()
    figure.locator("canvas").hover(position={"x": box["width"] * across, "y": box["height"] * down})
    return figure.locator("output").text_content()


def is_painted(page, title):
    """Whether the chart has pixels in the colour of its data."""
    canvas = page.locator("figure", has_text=title).locator("canvas").element_handle()
    script = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .some((red, at, all) => at % 4 == 0 && all[at + 2] > red + 100)"""
    return page.wait_for_function(f"canvas => ({script})(canvas)", arg=canvas) is not None


def test_inspect_shows_figures_charts_and_nodes(report, tmp_path):
    stem().save(tmp_path / "model.onnx")
    page = report("inspect", "model.onnx", "-t", "stm32f407", status=1)
    assert "does not fit" in page.locator("h1").text_content()
    assert "ram-budget" in page.locator(".finding").text_content()
    assert is_painted(page, "Memory over time") and is_painted(page, "The arena")
    assert readout(page, "Memory over time", 0.5, 0.5) == "alive: 360 KiB at b"
    assert readout(page, "The arena", 0.5, 0.9).startswith("180 KiB at offset 0")
    assert column(page, 3) == ["Conv", "Conv", "Relu", "MaxPool"]
    page.get_by_role("button", name="MACs").click()
    assert column(page, 2)[:2] == ["b", "a"]
    page.get_by_role("button", name="MACs").click()
    assert column(page, 2)[-1] == "b"
    page.get_by_role("searchbox").fill("maxp 48")
    assert column(page, 2) == ["y"]


def test_fix_shows_what_changed(report, tmp_path):
    stem().save(tmp_path / "model.onnx")
    page = report("fix", "model.onnx", "-t", "stm32f407")
    assert page.locator(".badge").text_content() == "verified"
    assert "overlapping patches" in page.locator(".change").text_content()
    assert "Slice" in column(page, 3)
    assert "before: 360 KiB" in readout(page, "Memory over time", 0.5, 0.5)


def test_a_fix_that_fails_says_so(report, tmp_path):
    stem().save(tmp_path / "model.onnx")
    page = report("fix", "model.onnx", "-t", "mcu", "--flash", "1k", status=1)
    assert "nothing was written" in page.locator("h1").first.text_content()


def test_check_shows_each_target_and_the_nodes_once(report, repairable):
    page = report("check", repairable, "-t", "sentis", "-t", "opset@15", status=1)
    assert page.locator("h1 .badge").all_text_contents() == ["1 blocker, all fixable", "ok"]
    assert "pool-ceil-mode" in page.locator(".finding").text_content()
    assert column(page, 2) == ["pool"]


@pytest.mark.parametrize("name", ["<script>", MARKUP])
@pytest.mark.parametrize("command", ["inspect", "check", "fix"])
def test_names_stay_text(report, command, name, tmp_path):
    model = node("Relu", fed(1, 4096)).model
    model.graph.node[0].output[0] = model.graph.output[0].name = model.producer_name = name
    onnx.save(model, tmp_path / "model.onnx")
    page = report(command, "model.onnx", "-t", "stm32f103", status=1)
    assert column(page, 2) == column(page, 4) == [name]
    assert name in page.locator(".finding code").all_text_contents()
    assert page.locator("script:not([type])").count() == 1
    assert page.locator("img").count() == 0


def test_twenty_thousand_nodes(report, tmp_path):
    model = graph("y = Neg(x)", x=fed(1, 4)).model
    names = ["x", *(f"t{number}" for number in range(1, 20_000)), "y"]
    del model.graph.node[:]
    model.graph.node.extend(helper.make_node("Neg", [names[at]], [names[at + 1]]) for at in range(20_000))
    onnx.save(model, tmp_path / "model.onnx")
    page = report("inspect", "model.onnx")
    assert page.locator("*").count() < 1000
    page.locator(".scroller").evaluate("scroller => scroller.scrollTop = scroller.scrollHeight")
    page.get_by_role("cell", name="20,000").wait_for()
    assert page.locator(".scroller").evaluate("scroller => scroller.scrollHeight") == pytest.approx(
        24 * 20_001, abs=4
    )
    page.get_by_role("button", name="node").click()
    assert column(page, 2)[:3] == ["t1", "t2", "t3"]
    page.get_by_role("searchbox").fill("t12345")
    assert column(page, 1) == ["12,345"]


@pytest.mark.parametrize("path", ["model.onnx", "sample.npz", "absent/report.html", "."])
def test_a_bad_path_is_refused_before_the_work(cli, repairable, path):
    before = repairable.read_bytes()
    assert cli("fix", "model.onnx", "-t", "sentis", "--html", path).exit_code == 2
    assert [file.read_bytes() for file in repairable.parent.iterdir()] == [before]


def test_compare_shows_the_error_by_layer(report, tmp_path):
    for name, middle in (("a.onnx", "Tanh"), ("b.onnx", "Softsign")):
        graph(f"t = Neg(x) u = {middle}(t) y = Abs(u)", x=fed(1, 64)).save(tmp_path / name)
    page = report("compare", "a.onnx", "b.onnx", status=1)
    assert "first part at 'u'" in page.locator("section").text_content()
    assert is_painted(page, "Error by layer")
    assert readout(page, "Error by layer", 0.2, 0.5) == "relative error: 0 at t"
    assert column(page, 2) == ["t", "u", "y"]


def test_trace_shows_the_range_by_layer(report, tmp_path):
    graph("t = Mul(x, big) y = Sqrt(t)", x=fed(1, 64), big=1e6).save(tmp_path / "model.onnx")
    page = report("trace", "model.onnx", status=1)
    assert is_painted(page, "Range by layer")
    assert readout(page, "Range by layer", 0.9, 0.5) == "largest magnitude: NaN at y"
    page.get_by_role("button", name="highest").click()
    assert column(page, 2) == ["t", "y", "x"]
