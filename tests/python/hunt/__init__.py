"""Hunters of false claims. In tests/python, `python -m hunt` runs those on models, and `hunt.c_programs` that on C."""
