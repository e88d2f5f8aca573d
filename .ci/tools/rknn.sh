# Rockchip's toolkit, installed as a user would: by the first build that asks for it.
export XDG_CACHE_HOME="$environment/cache"
onnxfit build examples/segmenter.onnx -t rk3588 -o "$environment/segmenter.rknn" --install-toolkit
