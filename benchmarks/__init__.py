"""Benchmarks. A section is a module: its docstring is the method, and `run` returns Markdown."""
