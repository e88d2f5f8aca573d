# The CPU build of PyTorch, for onnxfit.export.
python -m pip install --quiet torch==2.13.0 -e ".[torch]"
