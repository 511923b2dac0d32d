"""Downloads models from the Hugging Face Hub."""

import logging
from pathlib import Path

import tenacity

from pga.core.errors import ErrorCode, PgaError
from pga.hub.model_files import (
    CONFIG_AND_TOKENIZER_PATTERNS,
    WEIGHT_PATTERNS,
    has_tokenizer,
    has_weights,
)

logger = logging.getLogger(__name__)

_BACKOFF_SECONDS = (5, 15, 40, 120)


def download_from_hub(name: str, revision: str | None) -> Path:
    """Return the model's snapshot directory, which is named after its commit.

    A model that is already in the hub's cache is used without a network request.
    """
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    config_path = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(config_path, str):
        directory = Path(config_path).parent
        if has_weights(directory) and has_tokenizer(directory):
            return directory

    logger.info("Downloading %s from the hub", name)
    # Many repositories hold their weights in several formats, of which one is enough.
    for weight_pattern in WEIGHT_PATTERNS:
        patterns = [*CONFIG_AND_TOKENIZER_PATTERNS, weight_pattern]
        try:
            directory = Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
        except (OSError, ValueError) as error:
            raise PgaError(
                f"The model {name} is not a local directory, and the hub did not serve it "
                f"({type(error).__name__}). Check its name, your network and HF_TOKEN.",
                ErrorCode.HUB_ERROR,
            ) from error
        if has_weights(directory):
            break
    return directory


def download_with_retries(name: str, commit: str) -> Path:
    """Download a commit that the driver has already resolved, so an error is likely transient."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PgaError),
        stop=tenacity.stop_after_attempt(len(_BACKOFF_SECONDS) + 1),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _BACKOFF_SECONDS)),
        before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
        reraise=True,
    )
    return retrying(download_from_hub, name, commit)
