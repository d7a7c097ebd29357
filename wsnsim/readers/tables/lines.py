"""The lines of a text file, as a table of one column that shares the file's bytes."""

import re
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsnsim.readers.cells import SPREADSHEET_ERROR
from wsnsim.readers.table_options import TableFile
from wsnsim.readers.tables.arrays import get_offsets, match_cells
from wsnsim.readers.tables.structure import SAMPLE_ROWS
from wsnsim.readers.tables.table import Table, check_shape

MAX_LINE_BYTES = 2**20
COMMENTS_HINT = "; if they start with #, set comments: false"
_SAMPLE_BYTES = _BLOCK_BYTES = 2**18
"""A size that fits in the CPU cache."""
_BLANK = r'^([\s\p{Z},;|"\x1a]*|```\w*\s*|"?(?i:sep)=.\s*"?\s*)$'
"""Only whitespace and separators, a Markdown code fence, or Excel's `sep=` directive."""
_COMMENT = r"^\s*(#|%[%\s]|//)"
_IS_DATA_BYTE = np.array([bytes([code]).isalnum() and code not in b"sS" for code in range(256)])
"""Whether a line with this first byte is certainly a data row. An s may start `sep=`."""


class Lines(Table):
    @classmethod
    def from_bytes(cls, file: TableFile, content: bytes) -> Self:
        """Return the lines of the UTF-8 `content`, without those that the keys `skip` and `header` of `file` omit."""
        content = content if content.endswith(b"\n") else content + b"\n"
        data, offsets, line_count = np.frombuffer(content, np.uint8), [np.zeros(1, int)], 0
        for start in range(0, len(data), _BLOCK_BYTES):
            offsets.append(np.flatnonzero(data[start : start + _BLOCK_BYTES] == ord("\n")) + start + 1)
            check_shape(file.path, line_count := line_count + len(offsets[-1]), 1)
        buffers = map(pa.py_buffer, (np.concatenate(offsets, dtype=np.int32), content))
        lines = cls.from_columns(file, None, [pa.StringArray.from_buffers(line_count, *buffers)])
        if isinstance(file.header, bool | None):
            return lines
        lines = lines.select_rows(lines.line_numbers >= file.header)
        header = pc.utf8_ltrim(lines.text[:1], "#% ")
        if file.header not in lines.line_numbers or match_cells(header, _BLANK)[0]:
            raise lines.make_error(f"header is {file.header}, but that line has no names")
        return replace(lines, columns=[pa.concat_arrays([header, lines.text[1:]])])

    @property
    def text(self) -> pa.Array:
        """One string per line, including its line ending."""
        return self.columns[0]

    def to_strings(self, rows: slice = slice(None)) -> list[str]:
        """Return the lines at `rows` without their line endings."""
        return [line.rstrip("\r\n") for line in self.text[rows].to_pylist()]

    def get_sample(self) -> list[str]:
        """Return the first `SAMPLE_ROWS` lines, or as few as 16 if they exceed `_SAMPLE_BYTES`."""
        sizes = pc.binary_length(self.text[:SAMPLE_ROWS]).to_numpy().cumsum()
        return self.to_strings(slice(max(np.count_nonzero(sizes <= _SAMPLE_BYTES), 16)))

    def split_comments(self) -> tuple[Self, Self]:
        """Return the non-blank data lines and the comments, after checking their length and count."""
        too_long = f"the row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
        self.reject_rows(pc.binary_length(self.text).to_numpy() > MAX_LINE_BYTES, too_long)
        data, starts = np.frombuffer(self.text.buffers()[2] or b"", np.uint8), get_offsets(self.text)[:-1]
        is_skipped = ~_IS_DATA_BYTE[data[starts + (data[starts] == ord('"'))]]
        candidates = self.text.filter(is_skipped)
        is_match = match_cells(candidates, _BLANK if self.file.comments is False else f"{_BLANK}|{_COMMENT}")
        is_skipped[is_skipped] = is_match & ~match_cells(candidates, rf"^\s*{SPREADSHEET_ERROR}")
        skipped = self.select_rows(is_skipped)
        comments = skipped.select_rows(match_cells(skipped.text, _COMMENT))
        if is_skipped.all():
            raise self.make_error(f"has no rows{COMMENTS_HINT * bool(comments)}")
        return self.select_rows(~is_skipped), comments

    def merge_quoted_lines(self, separator: str) -> Self:
        """Return the lines with each multi-line quoted cell merged, or `self` if there is none.

        A quoted cell starts and ends at a `separator`.
        """
        indices = np.flatnonzero(pc.count_substring(self.text, '"').to_numpy() % 2)
        unbalanced, escaped = self.text.take(indices), re.escape(separator)
        opens = match_cells(unbalanced, rf'(^|{escaped}) *"([^"]|"")*$') & ~match_cells(unbalanced, _COMMENT)
        closes = np.r_[match_cells(unbalanced, rf'^([^"]|"")*" *(\r?\n|{escaped})'), False]
        is_row_start, closing = np.ones(len(self) + 1, bool), -1
        for opening in np.flatnonzero(opens).tolist():
            if opening > closing:
                if not closes[closing := opening + 1]:
                    raise self.make_error("unterminated quoted cell", indices[opening])
                is_row_start[indices[opening] + 1 : indices[closing] + 1] = False
        if closing < 0:
            return self
        rows = pa.ListArray.from_arrays(np.flatnonzero(is_row_start), self.text)
        return replace(self, columns=[pc.binary_join(rows, "")], line_numbers=self.line_numbers[is_row_start[:-1]])
