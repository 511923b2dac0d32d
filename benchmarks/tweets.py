"""Measures time and memory for threading a twcs table: `python -m benchmarks.tweets twcs.csv`

The table is repeated with new ids until it has `--rows` rows. The measurement covers reading,
threading, validation and materialization.
"""

import csv
import json
import resource
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import typer

from pga.readers.dialog.corpus import DialogCorpus

TARGET_SECONDS = 120
TARGET_GB = 4

_ID_COLUMNS = ("tweet_id", "in_response_to_tweet_id")
# Larger than any tweet id in twcs.csv, so the ids of different copies do not collide.
_ID_OFFSET_PER_COPY = 10**7


def _offset_ids(tweet: dict[str, str], offset: int) -> dict[str, str]:
    return tweet | {name: str(int(tweet[name]) + offset) for name in _ID_COLUMNS if tweet[name]}


def _write_repeated_table(input_path: Path, output_path: Path, row_count: int) -> None:
    with input_path.open(newline="") as file:
        tweets = [row for row in islice(csv.DictReader(file), row_count) if row["inbound"]]
    repeated_tweets = (
        _offset_ids(tweet, offset) for offset in count(0, _ID_OFFSET_PER_COPY) for tweet in tweets
    )
    with output_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(tweets[0]))
        writer.writeheader()
        writer.writerows(islice(repeated_tweets, row_count))


def main(table: Path, rows: int = 3_000_000) -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        repeated_path = Path(temp_directory, "twcs.csv")
        _write_repeated_table(table, repeated_path, rows)
        start_time = time.perf_counter()
        with DialogCorpus(str(repeated_path)).materialize() as corpus:
            seconds = time.perf_counter() - start_time
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    result = {
        "rows": rows,
        "dialogs": corpus.document_count,
        "seconds": round(seconds, 1),
        "peak_gb": round(peak_gb, 2),
    }
    print(json.dumps(result))
    if seconds >= TARGET_SECONDS or peak_gb >= TARGET_GB:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
