//! Reads and writes ONNX models and tensors.
