"""Parsers for data files.

`formats` has one reader per kind of file. Those build on `tables`, which builds on the modules in this directory. The
`*_options` modules hold scenario keys, and do not import PyArrow.
"""
