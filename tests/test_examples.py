import runpy
import shlex
import shutil
from pathlib import Path

import onnx

ROOT = Path(__file__).parents[1]


def test_the_example_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "examples" / "make_segmenter.py"))["segmenter"]()
    assert onnx.load(ROOT / "examples" / "segmenter.onnx") == made


def test_the_first_command_of_the_readme_repairs_the_example(cli, tmp_path):
    readme = (ROOT / "README.md").read_text("utf-8")
    command = next(line for line in readme.splitlines() if "-m onnxfit" in line).partition("-m onnxfit")[2]
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    result = cli(*shlex.split(command))
    assert result.exit_code == 0
    repairs = [line.strip() for line in result.stdout.splitlines() if "):" in line]
    assert len(repairs) == 3
    assert all(line in readme for line in repairs)
