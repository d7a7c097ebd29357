"""Parsing and validation of scenario files, with the file and line of every error."""

from wsnsim.scenario.document import Document
from wsnsim.scenario.registry import Registry
from wsnsim.scenario.section import InputFile, Section, Text, make_validation_error

__all__ = ["Document", "InputFile", "Registry", "Section", "Text", "make_validation_error"]
