"""One module a verb, each with `define_flags` and `run`. Only these read flags or print.

They import JAX inside `run`, so that help comes at once.
"""
