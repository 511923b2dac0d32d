"""The segmenter's network, which classifies each token: inside an EDU, new EDU or new sentence.

An example has these keys:
    states: [tokens, encoder layers, input_size], the hidden states of the selected layers
    line_break: [tokens], whether the token follows a line break
    may_start: [tokens], whether an EDU may start at the token
    labels: [tokens], in training only
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from pga.models.head import Example, Head, StoredNames
from pga.text.edus import INSIDE

_NUM_LABELS = 3
_CONVOLUTION_KERNEL_SIZE = 5
# The loss is summed over tokens, and divided by the length of a typical document.
_LOSS_NORMALIZATION_TOKENS = 1000
# Data augmentation that imitates hard-wrapped text, in which a line break is no boundary.
_HARD_WRAP_PROBABILITY = 0.15
_HARD_WRAP_BREAKS_PER_TOKEN = 0.07


def compute_boundary_scores(
    predicted_count: int, gold_count: int, correct_count: int
) -> dict[str, float]:
    """Return percentages, given the counts of EDU boundaries."""
    return {
        "f1": 200 * correct_count / max(predicted_count + gold_count, 1),
        "precision": 100 * correct_count / max(predicted_count, 1),
        "recall": 100 * correct_count / max(gold_count, 1),
    }


class SegmenterHead(Head):
    """A bidirectional LSTM and a convolution over the hidden states of `encoder_layers`."""

    kind = "segmenter"
    stored_names = StoredNames(
        parameters={
            "input_size": "inputs",
            "encoder_layers": "layers",
            "hidden_size": "width",
            "dropout": "dropout",
        },
        attributes={
            "input_projection": "project",
            "line_break_embedding": "line_break",
            "lstm": "context",
            "convolution": "neighbours",
            "classifier": "classify",
        },
    )

    def __init__(
        self,
        input_size: int,
        encoder_layers: Sequence[int],
        hidden_size: int = 192,
        dropout: float = 0.25,
    ) -> None:
        super().__init__(
            input_size=input_size,
            encoder_layers=list(encoder_layers),
            hidden_size=hidden_size,
            dropout=dropout,
        )
        self.encoder_layers = encoder_layers
        # The order of creation determines the initial weights for a seed.
        self.input_projection = nn.Linear(input_size * len(encoder_layers), hidden_size)
        # The tokenizer removes line breaks, so the hidden states carry no trace of them.
        self.line_break_embedding = nn.Parameter(torch.zeros(hidden_size))
        self.lstm = nn.LSTM(hidden_size, hidden_size // 2, bidirectional=True)
        self.convolution = nn.Conv1d(
            hidden_size, hidden_size, _CONVOLUTION_KERNEL_SIZE, padding="same"
        )
        self.classifier = nn.Linear(hidden_size, _NUM_LABELS)
        self.dropout = nn.Dropout(dropout)

    def _embed_tokens(self, example: Example) -> Tensor:
        """Return [tokens, hidden_size]."""
        states = example["states"].float()
        features = F.layer_norm(states, states.shape[2:]).flatten(1)
        # One dropout mask for all the tokens.
        features = features * self.dropout(features.new_ones(features.shape[1]))

        follows_line_break = example["line_break"]
        if self.training and torch.rand(()) < _HARD_WRAP_PROBABILITY:
            random_breaks = torch.rand_like(features[:, 0]) < _HARD_WRAP_BREAKS_PER_TOKEN
            follows_line_break = follows_line_break | random_breaks

        embeddings = self.input_projection(features)
        embeddings = embeddings + follows_line_break[:, None] * self.line_break_embedding
        return self.dropout(F.gelu(embeddings))

    def compute_logits(self, examples: Sequence[Example]) -> Tensor:
        """Return [tokens, labels], with the tokens of all the examples concatenated."""
        embeddings = [self._embed_tokens(example) for example in examples]
        lengths = [len(embedding) for embedding in embeddings]
        hidden_states = pad_sequence(embeddings)  # [max tokens, examples, hidden_size]

        if len(examples) == 1:  # The fast LSTM kernel for CPUs does not take packed sequences.
            lstm_output, _ = self.lstm(hidden_states)
        else:
            packed_states = pack_padded_sequence(hidden_states, lengths, enforce_sorted=False)
            packed_output, _ = self.lstm(packed_states)
            lstm_output, _ = pad_packed_sequence(packed_output)
        hidden_states = hidden_states + lstm_output

        # [examples, max tokens, hidden_size]
        hidden_states = self.convolution(hidden_states.permute(1, 2, 0)).mT
        logits = self.classifier(self.dropout(F.gelu(hidden_states)))
        return torch.cat([row[:length] for row, length in zip(logits, lengths, strict=True)])

    def predict_labels(self, examples: Sequence[Example]) -> Tensor:
        """Return [tokens], with the tokens of all the examples concatenated."""
        probabilities = self.compute_logits(examples).softmax(1)
        may_start = torch.cat([example["may_start"] for example in examples])
        is_boundary = (probabilities[:, INSIDE] < 0.5) & may_start
        boundary_labels = probabilities[:, 1:].argmax(1) + 1
        return torch.where(is_boundary, boundary_labels, INSIDE)

    def forward(self, examples: Sequence[Example]) -> Tensor:
        losses = [
            F.cross_entropy(self.compute_logits([example]), example["labels"], reduction="sum")
            for example in examples
        ]
        return torch.stack(losses).sum() / _LOSS_NORMALIZATION_TOKENS

    def compute_example_metrics(self, example: Example) -> list[float]:
        # The first token is always a boundary, so it does not count.
        is_predicted = self.predict_labels([example])[1:] != INSIDE
        is_gold = example["labels"][1:] != INSIDE
        return [float(mask.sum()) for mask in (is_predicted, is_gold, is_predicted & is_gold)]

    @staticmethod
    def aggregate_metrics(example_metrics: np.ndarray) -> dict[str, float]:
        return compute_boundary_scores(*example_metrics.sum(0).tolist())
