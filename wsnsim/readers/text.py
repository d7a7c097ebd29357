"""File input: gzip decompression, the size limit, format detection and text decoding."""

import gzip
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wsnsim.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_DOCUMENT_BYTES = 2**27
"""The limit for XML, GML and JSON, whose parsers build an object for each element."""
_ENCODINGS = ["utf-8", "cp1252"]
"""In order of preference. UTF-16 is detected by its byte-order mark."""
_BINARY_SIGNATURES = {
    "Parquet": rb"PAR1(?s:.*)\0",
    "NPY": rb"\x93NUMPY",
    "NPZ": rb"PK\x03\x04(?s:.{26})\w+\.npy",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "MATLAB": rb"MATLAB 5\.0 MAT",
    "MATLAB 7.3": rb"MATLAB 7\.3 MAT",
    "HDF5": rb"\x89HDF",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "Arrow": rb"ARROW1\0",
    "SQLite": rb"SQLite format 3\0",
    "Shapefile": rb"\0\0\x27\x0a",
    "pickle": rb"\x80[\x02-\x05]",
    "PDF": rb"%PDF-",
    "bzip2, xz or Zstandard": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
}
_PREAMBLE = re.compile(rb"^[\xef\xbb\xbf\xff\xfe\s]*((%|//|```).*\s*)*+")
"""A byte-order mark, blank lines, comments and a Markdown code fence."""
_TEXT_SIGNATURES = {
    **{name: rb"<(?s:.*<)?%b[\s>]" % name.lower().encode() for name in ("GraphML", "GEXF", "KML", "GPX", "HTML")},
    "Cooja": rb"<(?s:.*<)?(simconf|simulation)[\s>]",
    "XML": rb"<[?!]",
    "GeoJSON": rb'\{(?s:.*)"type"\s*:\s*"Feature(Collection)?"',
    "K7": rb"\{.*+\s++[^{\n]*\bpdr\b",
    "JSON": rb'\{\s*["}]|\[\s*[\[{]',
    "GML": rb"(.*\n){0,200}?[ \t]*graph\s*\[(?!.*;)",
    "Graphviz DOT": rb"(?i)(strict\s+)?(di)?graph\b[^{,;]{0,200}\{",
    "Pajek": rb"(?i)\*(vertices|network)\b",
    "ARFF": rb"(?i)@relation\b",
    "TOSSIM": rb'(?i)(.*\n)*?[ \t"]*gain[^\w\n]+[0-9]',
}


@contextmanager
def convert_errors(location: object, description: str, types: Any = Exception) -> Iterator[None]:
    """Convert exceptions of `types` to an InputError with `location`, `description` and the cause.

    The default covers the parsing libraries, which raise many types for a damaged file.
    """
    try:
        yield
    except InputError, KeyboardInterrupt:
        raise
    except types as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else getattr(error, "strerror", None) or str(error)
        raise InputError(f"{location}: {description}: {cause[:200]}") from None


def detect_format(path: Path) -> str:
    """Return the name of the format of `path`, from its first bytes. Any unrecognized file is "text"."""
    head = read_bytes(path, 2**16)
    ascii_head = _PREAMBLE.sub(b"", head.replace(b"\0", b"").replace(b"\r", b"\n"))
    candidates = (_BINARY_SIGNATURES, head), (_TEXT_SIGNATURES, ascii_head)
    return next((name for table, data in candidates for name in table if re.match(table[name], data)), "text")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of `path` with LF line endings. By default, `encoding` is detected."""
    return read_utf8(path, encoding).decode().replace("\r\n", "\n")


def read_document(path: Path, encoding: str | None = None) -> str:
    """Return the text of the XML, GML or JSON file `path`, after checking that it is safe to parse."""
    check_file_size(path, len(read_bytes(path, MAX_DOCUMENT_BYTES + 1)), MAX_DOCUMENT_BYTES)
    if "<!ENTITY" in (text := read_text(path, encoding)):
        raise InputError(f"{path}: defines XML entities, which are not expanded")
    return text


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return the content of `path`, decompressed if it is gzip: all of it, or the first `max_bytes`."""
    with convert_errors(path, "cannot be read", (OSError, EOFError, zlib.error)), path.open("rb", buffering=0) as file:
        check_file_size(path, path.stat().st_size)
        is_gzip = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        if is_gzip:
            content = gzip.GzipFile(fileobj=file).read(max_bytes or MAX_FILE_BYTES + 1)
        else:
            content = file.read(max_bytes or -1)
    check_file_size(path, len(content))
    return content


def check_file_size(path: Path, size_bytes: int, max_bytes: int | None = None) -> None:
    """Raise InputError if `size_bytes`, the decompressed size of `path`, exceeds `max_bytes` or `MAX_FILE_BYTES`."""
    if size_bytes > (max_bytes := max_bytes or MAX_FILE_BYTES):
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20:,} MiB")


def read_utf8(path: Path, encoding: str | None) -> bytes:
    """Return the text of `path` in UTF-8, with LF or CRLF line endings. If None, `encoding` is detected."""
    content = read_bytes(path)
    if encoding or not content.isascii():
        try:
            content = (content.decode(encoding) if encoding else _decode_text(content)).replace("\ufeff", "").encode()
        except UnicodeError:
            expected = encoding or "UTF-8, UTF-16 or Windows-1252"
            raise InputError(f"{path}: not text in {expected}; set encoding") from None
        check_file_size(path, len(content))
    if (offset := content.find(b"\0")) >= 0:
        message = "not text, as it contains a NUL character; if it is UTF-16, set encoding: utf-16-le"
        raise InputError(f"{path}:{content.count(b'\n', 0, offset) + 1}: {message}")
    return re.sub(rb"\r(?!\n)", b"\n", content) if b"\r" in content else content


def _decode_text(content: bytes) -> str:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # Its warning becomes the error below.
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    is_expected = decoded.original_encoding in (*_ENCODINGS, "utf-16le", "utf-16be")
    if not is_expected or decoded.contains_replacement_characters:
        raise UnicodeError
    return decoded.unicode_markup or ""
