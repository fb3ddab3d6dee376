//! Executes stages, and through them models, with every safety check on.
