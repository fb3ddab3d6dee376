"""Holds every operator against the standard's own tests and against ONNX Runtime."""
