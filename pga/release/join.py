"""Restores the licensed text of a release, from the user's copy of the corpus."""

import json
from collections.abc import Iterator, Mapping

import pyarrow as pa

from pga.config.presets import LICENCE_COLUMN, LICENCES
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.readers.corpus import Corpus
from pga.release.hub import DIGEST_COLUMNS, hash_text, write_hub_release
from pga.release.output import ReleaseOutput
from pga.release.source import ReleaseSource
from pga.runs.schema import COLUMNS_BY_KIND
from pga.storage.disk_map import DiskMap, open_disk_map

_BATCH_ROWS = 256


def write_joined_release(
    sources: Mapping[str, ReleaseSource], corpus: Corpus, output: ReleaseOutput
) -> JsonObject:
    with open_disk_map() as texts_by_key:
        for document in corpus.iter_documents():
            texts = [document.text, document.reference]
            texts_by_key.put_if_absent(json.dumps(document.key), json.dumps(texts))
        # Verify every row first, so that a mismatch leaves no partial output.
        for source in sources.values():
            for _ in _iter_joined_tables(source, texts_by_key):
                pass
        tables = {
            name: _iter_joined_tables(source, texts_by_key) for name, source in sources.items()
        }
        return write_hub_release(sources, tables, output, with_text=True)


def _iter_joined_tables(source: ReleaseSource, texts_by_key: DiskMap) -> Iterator[pa.Table]:
    licence = LICENCES[str(source.dataset)]
    for table in source.iter_tables():
        for batch in table.to_batches(_BATCH_ROWS):
            key_rows = batch.select(["split", "id", *DIGEST_COLUMNS.values()]).to_pylist()
            row_texts = [_look_up_texts(texts_by_key, row) for row in key_rows]
            joined = pa.Table.from_batches([batch])
            for index, column_name in enumerate(DIGEST_COLUMNS):
                column = pa.array([texts[index] for texts in row_texts], pa.string())
                joined = joined.append_column(column_name, column)
            joined = joined.select(COLUMNS_BY_KIND["generate"])
            yield joined.append_column(LICENCE_COLUMN, [[licence] * len(joined)])


def _look_up_texts(texts_by_key: DiskMap, row: JsonObject) -> list[str]:
    """Return the row's document and reference, after checking them against its digests."""
    texts = json.loads(texts_by_key.get(json.dumps([row["split"], row["id"]])) or '[""]')
    expected_digests = [row[column] for column in DIGEST_COLUMNS.values()]
    if [hash_text(text) for text in texts] != expected_digests:
        problem = "has other text for" if texts[0] else "lacks"
        raise PgaError(
            f"The corpus {problem} the article {row['id']!r}. Give the whole corpus, unchanged.",
            ErrorCode.INVALID_INPUT,
        )
    return texts
