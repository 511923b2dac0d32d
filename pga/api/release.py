"""Turns finished runs into a data set, and restores a release's licensed text."""

from collections.abc import Sequence
from dataclasses import dataclass

from pga.config.release import ReleaseOptions
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.readers.corpus import Corpus
from pga.release.brio import write_brio_release
from pga.release.faithfulness import check_any_candidate_passes
from pga.release.hub import write_hub_release
from pga.release.join import write_joined_release
from pga.release.output import ReleaseOutput, read_release_record
from pga.release.policy import check_release_allowed, includes_text
from pga.release.preferences import PairingConfig, write_preferences_release
from pga.release.push import HubRepository
from pga.release.source import open_sources
from pga.storage.factory import open_store


@dataclass(frozen=True)
class ReleaseResult:
    url: str
    record: JsonObject  # the content of release.json
    pushed_url: str | None = None


def release_runs(run_urls: Sequence[str], options: ReleaseOptions) -> ReleaseResult:
    sources = open_sources(run_urls)
    check_release_allowed(sources.values(), options)
    if options.min_faithfulness is not None:
        for source in sources.values():
            source.require_faithfulness(options.min_faithfulness)
            check_any_candidate_passes(source)
    repository = HubRepository(options.push, options.public) if options.push else None
    first_source = next(iter(sources.values()))

    def open_output(format_settings: JsonObject) -> ReleaseOutput:
        identity = {"sources": [source.get_identity() for source in sources.values()]}
        return ReleaseOutput(options.output, options.format, identity | format_settings)

    if options.format == "hub":
        with_text = includes_text(first_source, options)
        output = open_output({"with_text": with_text})
        tables = {name: source.iter_tables() for name, source in sources.items()}
        record = write_hub_release(sources, tables, output, with_text)
    elif options.format == "brio":
        output = open_output({"candidates": options.candidates})
        record = write_brio_release(first_source, output, options.candidates)
    else:
        pairing_config = PairingConfig.from_options(options, first_source)
        output = open_output(pairing_config.to_json())
        record = write_preferences_release(first_source, output, pairing_config)

    pushed_url = repository.upload(output.store, record) if repository else None
    return ReleaseResult(output.store.url, record, pushed_url)


def join_release(
    release_url: str, corpus_path: str | None, output_url: str | None
) -> ReleaseResult:
    """`corpus_path` is the licensed corpus. None selects its directory under $PGA_DATA."""
    if not read_release_record(open_store(release_url)):
        raise PgaError(
            f"{release_url} is not a release. Give the directory that holds its release.json.",
            ErrorCode.NOT_FOUND,
        )
    sources = open_sources([release_url])
    first_source = next(iter(sources.values()))
    if first_source.has_text:
        raise PgaError(f"{release_url} has its text already.", ErrorCode.INVALID_INPUT)
    identity = {"joined": [source.get_identity() for source in sources.values()]}
    output = ReleaseOutput(output_url, "hub", identity)
    record = write_joined_release(sources, Corpus(corpus_path, first_source.dataset), output)
    return ReleaseResult(output.store.url, record)
