"""Hunters of false claims on models. `python -m hunt --help`, in tests/python, runs them for long."""
