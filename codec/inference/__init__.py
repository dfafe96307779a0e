"""Model files, and their execution in ONNX Runtime."""
