"""Read CSV, text, Parquet and workbook files as people save them, and write CSV safely.

A source (`delimited`, `workbook`, `parquet`) yields blocks of raw cells. `rows` takes out what is
not data, `columns` gives each column its type, and `reader` joins these steps.
"""

from bayestwin.tables.files.options import ReadOptions
from bayestwin.tables.files.reader import TableFile, joined, open_table, read_table
from bayestwin.tables.files.writing import write_csv

__all__ = ["ReadOptions", "TableFile", "joined", "open_table", "read_table", "write_csv"]
