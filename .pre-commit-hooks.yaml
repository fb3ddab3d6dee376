- id: tensorproof
  name: tensorproof
  description: Proves the models and Horn clauses that changed, or whose contracts did
  language: python
  entry: python -m tensorproof._hook
  additional_dependencies: [z3-solver]
  files: (?i)\.(onnx|onnxtxt|smt2|contract\.toml)$
  # One check uses every core.
  require_serial: true
