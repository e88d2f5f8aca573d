# onnx2tf and TensorFlow Lite Micro. They pin their own ONNX, and need Python 3.12.
micromamba create --yes --quiet --prefix "$environment/tflite" --channel conda-forge python=3.12 pip
export TFLITE_PYTHON="$environment/tflite/bin/python"
"$TFLITE_PYTHON" -m pip install --quiet --no-compile onnx2tf==2.6.9 tflite-micro
