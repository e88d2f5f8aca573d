"""What gets shipped: a Unity folder, an .rknn file, or a PyTorch module as ONNX."""
