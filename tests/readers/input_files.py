"""Writes and reads the input files of the reader tests."""

import csv
import gzip
import io

from pga.readers.corpus import Corpus
from pga.storage.factory import open_store


def write_files(directory, content_by_name):
    """Write files to a local or S3 directory, and return its location. `.gz` files are gzipped."""
    for name, content in content_by_name.items():
        if isinstance(content, str):
            content = content.encode()
        if name.endswith(".gz"):
            content = gzip.compress(content)
        open_store(directory).write(name, content)
    return str(directory)


def format_table(rows, delimiter=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


def read_documents(input=None, **options):
    return list(Corpus(input and str(input), **options).iter_documents())


def read_rows(input=None, **options):
    """Return the id, the text and the reference of each document."""
    documents = read_documents(input, **options)
    return [(document.id, document.text, document.reference) for document in documents]


def read_ids(input, **options):
    return [document.id for document in read_documents(input, **options)]


def read_texts(input, **options):
    return [document.text for document in read_documents(input, **options)]
