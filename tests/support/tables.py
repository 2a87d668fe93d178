"""Writing a table in each form that a dataset may take, and reading it back."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook

from oloproof_pipeline.config.dataset import DatasetEntry
from oloproof_pipeline.datasets.source import Dataset

FORMS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "jsonl.gz", "csv.gz")


def write_table(path, rows):
    """`rows` are dicts with the same keys. None is a blank."""
    form = path.name.removesuffix(".gz").rpartition(".")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif form == "xlsx":
        write_sheets(path, {"Sheet": [list(rows[0]), *(list(row.values()) for row in rows)]})
    else:
        content = _text(form, rows).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def _text(form, rows):
    if form == "json":
        return json.dumps(rows, indent=1)
    if form == "jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter="," if form == "csv" else "\t")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_sheets(path, sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
    book.save(path)
    return book


def read(root, path, content=None, **mapping):
    """The cases, and the warnings. `content`, as text or bytes, is written first."""
    if content is not None:
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    warnings = []
    return list(Dataset(root, DatasetEntry(path=path, **mapping)).cases(warnings.append)), warnings
