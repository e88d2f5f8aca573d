"""Writes segmenter.onnx: a tiny network with three things that Sentis imports and then gets wrong."""

from pathlib import Path

import numpy as np
import onnx.parser

GRAPH = """
<ir_version: 7, opset_import: ["" : 13]>
segmenter (float[1,3,33,33] image) => (float[1,2,34,34] mask) <float[4] twice = {1, 1, 2, 2}> {
    [encode]   features = Conv<pads = [1, 1, 1, 1]>(image, encoder)
    [activate] active = Relu(features)
    [shrink]   small = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(active)
    [smooth]   even = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(small)
    [classify] scores = Conv(even, classifier)
    [enlarge]  large = Resize<mode = "cubic">(scores, "", twice)
    [choose]   mask = Softmax<axis = 1>(large)
}
"""


def segmenter() -> onnx.ModelProto:
    model, random = onnx.parser.parse_model(GRAPH), np.random.RandomState(0)
    for name, shape in (("encoder", (8, 3, 3, 3)), ("classifier", (2, 8, 1, 1))):
        weights = random.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


if __name__ == "__main__":
    onnx.save(segmenter(), Path(__file__).with_name("segmenter.onnx"))
