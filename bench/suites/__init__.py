"""A suite is a function that takes the `Options` and prints `Table`s. It is listed in run.py, and its docstring is its
help. It raises `WrongResult` if an engine's answer is not the expected one.
"""
