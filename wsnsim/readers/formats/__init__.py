"""One reader per kind of input file: positions, links, readings and objects."""
