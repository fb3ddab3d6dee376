"""Holds the claims of tensorproof against runs in ONNX Runtime."""
