"""The table reader: format and structure detection, row filters and typed columns."""
