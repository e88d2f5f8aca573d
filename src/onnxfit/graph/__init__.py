"""Reading, inspecting, editing, running and writing ONNX graphs. Knows no rule and no target."""
