//! Each ONNX operator, defined once as requirements and stages.
