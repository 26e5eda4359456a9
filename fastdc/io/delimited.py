"""A delimited text file as a grid. Python's csv module says what it holds; Arrow speeds up regular parts."""

import codecs
import csv
import io
import re
import statistics
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fastdc.data.vectors import is_enclosed_vector
from fastdc.io.grid import TOP_ROWS, Grid, is_filled
from fastdc.io.numerals import ANY_NUMBER, matches
from fastdc.io.source import ReadOptions, loose

BLOCK_BYTES = 1 << 23
SEPARATORS = "\t;|, "
_NO_SEPARATOR = "\x1f"
DECIMAL_COMMA = re.compile(r"\W*\d[\d. ]*,\d+([eE][+-]?\d+)?\W*")
_QUOTED = re.compile(r'"(?<![^\t;|, \r\n]")(?:[^"]++|"")*+(?:"(?![^\t;|, \r\n])|\Z)')
QUOTE_ADVICE = "correct it, or give --quote none if quotes are plain text in this file"


@contextmanager
def open_as_utf8(path: Path, encoding: str) -> Iterator[Any]:
    """The file's bytes, unzipped and recoded. An error in reading them names its cause."""
    try:
        with pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None) as stream:
            yield pa.transcoding_input_stream(stream, encoding, "utf-8")
    except UnicodeError as error:
        raise ValueError(
            f"cannot read {path}: it is not {encoding} text; give --encoding, such as cp1252 or utf-16"
        ) from error
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def arrow_copy(data: bytes) -> pa.Buffer:
    """Arrow's threads may release their input late, which aborts an exiting Python if it owns the bytes."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


class DelimitedGrid(Grid):
    separator: str

    def __init__(self, path: Path, options: ReadOptions, rewrite: Callable[[bytes], bytes] = bytes) -> None:
        """`rewrite` is applied to whole lines before they are split."""
        super().__init__(path)
        csv.field_size_limit(2**31 - 1)
        self._options, self._rewrite = options, rewrite
        self._dialect: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if options.quote == "none" else {}
        with open_as_utf8(path, options.encoding) as stream:
            start = next(self._blocks(stream, 1 << 20), b"").decode()
            if "\0" in start[:1000]:
                raise UnicodeError  # UTF-16 without its mark passes for UTF-8
        # What quotes enclose says nothing of the separator.
        bare = start if options.quote == "none" else _QUOTED.sub("x", start)
        lines = list(islice(filter(str.strip, io.StringIO(bare, newline=None)), TOP_ROWS))
        self.separator = (
            options.separator or self._separator_around_text(start) or self._guess_separator(lines)
        )
        self.keeps_blank_rows = self.separator == _NO_SEPARATOR
        self._dialect["delimiter"] = self.separator
        # R and Spark write \" where the standard has "". Under the standard, no letter can follow that.
        if not options.quote and re.search(rf'\\"[^"\r\n{re.escape(self.separator)}]', start):
            self._dialect["escapechar"] = "\\"
        if self.separator == " " and any(line.startswith(" ") or "  " in line for line in lines):
            plain, aligned = (self._split(lines, " ", skipinitialspace=skip) for skip in (False, True))
            self._dialect["skipinitialspace"] = _agreement(aligned) >= _agreement(plain)
        width = _usual_length(self._split(lines, self.separator))
        with open_as_utf8(path, options.encoding) as stream:
            reader = csv.reader(_lines(self._blocks(stream, 1 << 16), deque()), strict=True, **self._dialect)
            self.top = list(islice(filter(is_filled, self._checked(reader, width)), TOP_ROWS))

    def _batches(self, skip: int, width: int) -> Iterator[list[pa.Array]]:
        with open_as_utf8(self.path, self._options.encoding) as stream:
            blocks = self._blocks(stream, max(BLOCK_BYTES, 2048 * width))
            unread: deque[bytes] = deque()
            reader = csv.reader(_lines(blocks, unread), strict=True, **self._dialect)
            rows = self._checked(reader, width)
            deque(islice(filter(is_filled, rows), skip), maxlen=0)
            while block := b"".join(unread) or next(blocks, b""):
                unread.clear()
                if (columns := self._regular(block, width)) is None:
                    unread.extend(block.splitlines(keepends=True))
                    end, found = reader.line_num + len(unread), []
                    while reader.line_num < end:  # a quoted cell may run on into the next block
                        found.append(next(rows))
                    columns = self._columns(found, width)
                yield columns

    def _blocks(self, stream: Any, size: int) -> Iterator[bytes]:
        """Whole lines."""
        file, start = io.BufferedReader(stream), codecs.BOM_UTF8
        while block := file.read(size) + file.readline():
            yield self._rewrite(block.removeprefix(start))
            start = b""

    def _regular(self, block: bytes, width: int) -> list[pa.Array] | None:
        """None unless each line is a full row and each quote is in its place, for Arrow forgives too much."""
        is_quoted = "quoting" not in self._dialect
        mark = re.escape(self.separator.encode())
        quoted_cell = rb'"(?<![^%b\r\n]")(?:[^"\r\n]++|"")*+"(?![^%b\r\n])' % (mark, mark)
        is_odd = self._dialect.get("escapechar") or self._dialect.get("skipinitialspace")
        if is_odd or not self.separator.isascii():
            return None
        if is_quoted and b'"' in block and b'"' in re.sub(quoted_cell, b"", block):
            return None
        names = [str(column) for column in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                arrow_copy(block),
                pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 20, 1024 * width)),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, quote_char=is_quoted and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [column.combine_chunks() for column in table.columns]

    def _checked(self, reader: Any, width: int) -> Iterator[list[str]]:
        """The reader's rows, unless a stray quote would lose or alter one."""
        while True:
            before = reader.line_num
            try:
                row = next(reader, None)
            except csv.Error as error:
                where = f"row {self._n_rows + 1:,} or a later one" if self._n_rows else f"line {before + 1:,}"
                raise ValueError(
                    f"{self.path}: {where} has a stray quote ({error}); {QUOTE_ADVICE}"
                ) from None
            if row is None:
                return
            # Any letter that begins "Hello," and a new line looks like two rows.
            expects_prose = self._options.text and self.separator not in "\t|"
            if reader.line_num > before + 1 and not (self._options.quote or expects_prose):
                for cell in [cell for cell in row if self._holds_rows(cell, row, width)]:
                    raise ValueError(
                        f"{self.path}: the quote before {cell[:40]!r} encloses {reader.line_num - before} "
                        f"lines that look like rows; {QUOTE_ADVICE}, or --quote double if they are one cell, "
                        "or --text COLUMN to cluster such texts"
                    )
            yield row

    def _holds_rows(self, cell: str, row: list[str], width: int) -> bool:
        breaks, marks = len(re.findall(r"[\r\n]+", cell)), cell.count(self.separator)
        if not breaks or marks < breaks * (width - 1) or is_enclosed_vector(cell):
            return False
        if matches(re.split(rf"[\r\n{re.escape(self.separator)}]", cell), ANY_NUMBER).sum() >= breaks:
            return True
        return marks == breaks * (width - 1) + width - len(row) > 0 and not matches(row, ANY_NUMBER).any()

    def _split(self, lines: list[str], mark: str, **more: Any) -> list[list[str]]:
        dialect: dict[str, Any] = self._dialect | {"delimiter": mark} | more
        return list(islice(csv.reader(lines, **dialect), TOP_ROWS)) or [[]]

    def _separator_around_text(self, start: str) -> str | None:
        """Texts are full of spaces and commas, so the header that names their column decides."""
        name = loose(self._options.text or "")
        for line in islice(io.StringIO(start if name else "", newline=None), TOP_ROWS):
            for mark in _NO_SEPARATOR + SEPARATORS.strip(" "):
                if name in map(loose, self._split([line], mark)[0]):
                    return mark
        return None

    def _guess_separator(self, lines: list[str]) -> str:
        if lines and is_enclosed_vector(lines[-1]) and lines[-1][0] in "[{(":  # the only column
            return "\t"
        splits = {mark: self._split(lines, mark) for mark in SEPARATORS}
        marks = [mark for mark, rows in splits.items() if _usual_length(rows) > 1]
        if "," not in marks or "\t" in marks:
            return marks[0] if marks else ","

        def merit(mark: str) -> tuple[int, int]:
            return _agreement(splits[mark]), int(matches(splits[mark][-1], ANY_NUMBER).sum())

        for mark in [mark for mark in marks if mark != ","]:
            rows = splits[mark][len(splits[mark]) // 2 :]
            has_decimal_commas = all(DECIMAL_COMMA.fullmatch(c) for row in rows for c in row if "," in c)
            if has_decimal_commas or (mark != " " and merit(mark) > merit(",")):
                return mark
        if "," not in lines[0] and all(map(DECIMAL_COMMA.fullmatch, lines[1:])):
            if (self._options.decimal or self._options.model_decimal) == ",":
                return ";"
            raise ValueError(
                f"{self.path}: {lines[-1].strip()!r} may be one number or two; give --separator ';' or ','"
            )
        return ","


def _lines(blocks: Iterator[bytes], unread: deque[bytes]) -> Iterator[str]:
    """Lines from `unread`, which takes the next block whenever it is empty."""
    while True:
        if not unread:
            unread.extend(next(blocks, b"").splitlines(keepends=True))
        if not unread:
            return
        yield unread.popleft().decode()


def _usual_length(rows: list[list[str]]) -> int:
    return statistics.mode(map(len, rows[len(rows) // 2 :]))  # below any title


def _agreement(rows: list[list[str]]) -> int:
    return [*map(len, rows)].count(_usual_length(rows))
