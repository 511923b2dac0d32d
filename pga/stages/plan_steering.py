"""Steers the plan search toward the content of a document's samples.

Each EDU gets a utility. A draw is one sample of Gumbel noise that is added to the utilities, and
has a separate beam search, which favours the EDUs of highest utility that fit a token budget.
See "Steering" in docs/architecture.md.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pga.core.document import Document
from pga.kernels.device import copy_to_device
from pga.models.plan_search import EduFeatures, SteeringFunction
from pga.text.overlap import get_stems

# The terms of an EDU's utility.
_FREQUENCY_SMOOTHING = 0.02
_WORD_FREQUENCY_WEIGHT = 2.0
_SALIENCE_WEIGHT = 0.7
# The abstractor seldom follows a short EDU such as "he said", so length is rewarded, up to a cap.
_LENGTH_WEIGHT = 0.5
_LENGTH_CAP_TOKENS = 16
# The EDUs of a sentence share part of their noise, since an isolated clause is hard to summarize.
_SENTENCE_NOISE_WEIGHT = 0.5
_EDU_NOISE_WEIGHT = 0.75

# The token budget of a plan. A summary is shorter than its plan, and even a plan for a short
# document must omit something.
_PLAN_TO_SAMPLE_LENGTH_RATIO = 1.4
_MAX_FRACTION_OF_SOURCE = 0.6

# Converts differences of utility to log-odds.
_INVERSE_TEMPERATURE = 4.0
# The weight of the planner's log-probability in a step's score.
_DECODER_WEIGHT = 0.3


def sample_utilities(
    document: Document,
    edu_frequencies: np.ndarray,
    edu_features: EduFeatures,
    *,
    draw_count: int,
    seed: int,
) -> Tensor:
    """Return [draws, EDUs]. `edu_frequencies` is the result of `compute_edu_frequencies`."""
    frequencies = torch.tensor(edu_frequencies, dtype=torch.float32)
    word_frequencies = _compute_word_frequencies(document.edu_texts(), document.samples)
    capped_lengths = edu_features.token_counts.clamp(1, _LENGTH_CAP_TOKENS)
    return (
        (frequencies + _FREQUENCY_SMOOTHING).log()
        + _WORD_FREQUENCY_WEIGHT * word_frequencies
        + _sample_noise(document.get_sentence_indices(), draw_count, seed)
        + _LENGTH_WEIGHT * capped_lengths.log()
        + _SALIENCE_WEIGHT * edu_features.salience_logits
    )


def _compute_word_frequencies(edu_texts: Sequence[str], samples: Sequence[str]) -> Tensor:
    """Return [EDUs]: the fraction of samples that contain a word, averaged over an EDU's words."""
    sample_counts = Counter(stem for sample in samples for stem in set(get_stems(sample)))
    mean_counts = []
    for edu_text in edu_texts:
        counts = [sample_counts[stem] for stem in set(get_stems(edu_text))]
        mean_counts.append(fmean(counts) if counts else 0.0)
    return torch.tensor(mean_counts) / len(samples)


def _sample_noise(sentence_indices: Sequence[int], draw_count: int, seed: int) -> Tensor:
    """Return [draws, EDUs]."""
    generator = torch.Generator().manual_seed(seed)
    shape = (2, draw_count, len(sentence_indices))
    sentence_noise, edu_noise = -torch.empty(shape).exponential_(generator=generator).log()
    # Number the sentences from 0, without gaps.
    _, sentence_ranks = torch.tensor(sentence_indices).unique(return_inverse=True)
    return (
        _SENTENCE_NOISE_WEIGHT * sentence_noise[:, sentence_ranks] + _EDU_NOISE_WEIGHT * edu_noise
    )


def compute_plan_budget(sample_token_ids: Sequence[Sequence[int]], token_counts: Tensor) -> float:
    """Return the target length of a plan in tokens. `token_counts` is [EDUs]."""
    mean_sample_length = fmean(map(len, sample_token_ids))
    return min(
        _PLAN_TO_SAMPLE_LENGTH_RATIO * mean_sample_length,
        _MAX_FRACTION_OF_SOURCE * int(token_counts.sum()),
    )


def compute_log_odds(utilities: Tensor, token_counts: Tensor, budget_tokens: float) -> Tensor:
    """Return [draws, EDUs], which is positive for the best EDUs that fit `budget_tokens`."""
    sorted_utilities, order = utilities.sort(1, descending=True)
    sorted_counts = token_counts[order]
    # An EDU fits if at least half of it does. The best EDU always fits.
    fits_budget = sorted_counts.cumsum(1) - sorted_counts / 2 <= budget_tokens
    included_counts = fits_budget.sum(1, keepdim=True).clamp(min=1)

    # The extra column stands for the first excluded EDU if every EDU fits.
    sorted_utilities = torch.cat([sorted_utilities, sorted_utilities[:, -1:] - 1], 1)
    last_included = sorted_utilities.gather(1, included_counts - 1)
    first_excluded = sorted_utilities.gather(1, included_counts)
    thresholds = (last_included + first_excluded) / 2
    return _INVERSE_TEMPERATURE * (utilities - thresholds)


def build_steering_function(
    log_odds_by_document: Sequence[Tensor], device: torch.device
) -> SteeringFunction:
    """Return step scores under which a left-to-right search finds the EDUs of highest log-odds.

    Each EDU is included by an independent Bernoulli variable with its log-odds. A step's score is
    the log-probability that its EDU is included, and that the EDUs that it skips are excluded.
    """
    document_count = len(log_odds_by_document)
    draw_count = len(log_odds_by_document[0])
    # The choices are the start, each EDU, and the stop.
    choice_count = 1 + max(log_odds.shape[1] for log_odds in log_odds_by_document) + 1
    # excluded[c] = log P(no EDU up to choice c is included).
    excluded = torch.zeros(document_count, draw_count, choice_count)
    # first_included[c] = log P(choice c is the first that is included).
    first_included = torch.zeros_like(excluded)
    for index, log_odds in enumerate(log_odds_by_document):
        edu_count = log_odds.shape[1]
        # Column i is the log-probability that the first i EDUs are all excluded.
        prefix_excluded = F.pad(F.logsigmoid(-log_odds).cumsum(1), (1, 0))
        included = F.pad(F.logsigmoid(log_odds), (0, 1))  # The last column is the stop choice.
        excluded[index, :, : edu_count + 1] = prefix_excluded
        first_included[index, :, 1 : edu_count + 2] = prefix_excluded + included
    # One tensor, so that there is one copy to the device.
    excluded, first_included = copy_to_device(torch.stack([excluded, first_included]), device)

    def steer(log_probs: Tensor, draw_indices: Tensor, previous_choices: Tensor) -> Tensor:
        # A step from choice p to choice c scores first_included[c] - excluded[p].
        previous_excluded = excluded[:, draw_indices].gather(2, previous_choices[..., None])
        step_log_probs = first_included[:, draw_indices] - previous_excluded
        return step_log_probs / _INVERSE_TEMPERATURE + _DECODER_WEIGHT * log_probs

    return steer
