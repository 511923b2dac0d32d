"""The planner's network: an EDU encoder, and a pointer decoder that selects EDUs in order.

The decoder points at "choices", which are the encoder's positions: 0 is the whole document, which
starts every plan, 1 to n are the EDUs, and n + 1 is the stop choice.

An example has these keys, where the first row of each input is the whole document:
    vectors: [1 + EDUs, input_size], the mean hidden state
    sizes: [1 + EDUs], the token count
    opens_sentence: [1 + EDUs], 1 at the start of a sentence
    plan: the oracle plan's EDU indices, in training only
    soft_labels: [EDUs], in training only
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from pga.kernels.device import copy_to_device
from pga.models.head import Example, Head, StoredNames
from pga.text.oracle import MAX_PLAN_EDUS

# A plan's EDU indices, in ascending order.
EduIndices = tuple[int, ...]

# Larger values share the last row of their table.
_NUM_POSITION_EMBEDDINGS = 128
_NUM_TOKEN_COUNT_EMBEDDINGS = 48
_NUM_JUMP_BIASES = 8
# Multiplies the soft labels before the softmax that makes them a target distribution.
_SOFT_LABEL_SCALE = 10


def get_choice_indices(memory: Tensor) -> Tensor:
    """Return [choices] for `memory` [documents, choices, hidden_size]."""
    return torch.arange(memory.shape[1], device=memory.device)


class _TransformerLayer(nn.Module):
    """A pre-norm layer. A decoder layer has causal self-attention and then cross-attention."""

    def __init__(
        self,
        hidden_size: int,
        num_heads: int,
        intermediate_size: int,
        dropout: float,
        *,
        is_decoder: bool,
    ) -> None:
        super().__init__()
        num_attentions = 2 if is_decoder else 1
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in range(num_attentions + 1))
        self.attentions = nn.ModuleList(
            nn.MultiheadAttention(hidden_size, num_heads, batch_first=True)
            for _ in range(num_attentions)
        )
        self.feed_forward = nn.Sequential(
            nn.Linear(hidden_size, intermediate_size),
            nn.GELU(),
            nn.Linear(intermediate_size, hidden_size),
        )
        self.dropout = nn.Dropout(dropout)

    def _apply_attention(
        self, index: int, hidden_states: Tensor, memory: Tensor | None = None, **masks: Tensor
    ) -> Tensor:
        queries = self.norms[index](hidden_states)
        keys = queries if memory is None else memory
        output, _ = self.attentions[index](queries, keys, keys, need_weights=False, **masks)
        return hidden_states + self.dropout(output)

    def forward(
        self, hidden_states: Tensor, padding_mask: Tensor, memory: Tensor | None = None
    ) -> Tensor:
        """`padding_mask` is [documents, choices]. Only a decoder layer takes `memory`."""
        if memory is None:
            hidden_states = self._apply_attention(0, hidden_states, key_padding_mask=padding_mask)
        else:
            _, step_count, hidden_size = hidden_states.shape  # [documents * plans, steps, hidden]
            causal_mask = hidden_states.new_ones(step_count, step_count, dtype=torch.bool).triu(1)
            hidden_states = self._apply_attention(0, hidden_states, attn_mask=causal_mask)
            # As one sequence, all the plans of a document attend to one copy of its memory.
            states_by_document = hidden_states.reshape(len(memory), -1, hidden_size)
            hidden_states = self._apply_attention(
                1, states_by_document, memory, key_padding_mask=padding_mask
            ).view_as(hidden_states)
        return hidden_states + self.dropout(self.feed_forward(self.norms[-1](hidden_states)))


class PlannerHead(Head):
    """The planner of Adams et al. (2023)."""

    kind = "planner"
    stored_names = StoredNames(
        parameters={
            "input_size": "inputs",
            "hidden_size": "width",
            "num_layers": "layers",
            "num_heads": "heads",
            "intermediate_size": "feed",
            "dropout": "dropout",
        },
        attributes={
            "input_projection": "project",
            "position_embedding": "positions",
            "step_embedding": "steps",
            "token_count_embedding": "token_counts",
            "sentence_start_embedding": "opens",
            "stop_embedding": "stop",
            "encoder": "encoder",
            "decoder": "decoder",
            "encoder_norm": "encoder_norm",
            "decoder_norm": "decoder_norm",
            "norms": "norms",
            "attentions": "attentions",
            "feed_forward": "feed",
            "salience_classifier": "salience",
            "key_projection": "choice",
            "query_projection": "state",
            "score_projection": "verdict",
            "jump_bias": "jumps",
        },
    )

    def __init__(
        self,
        input_size: int,
        hidden_size: int = 192,
        num_layers: int = 2,
        num_heads: int = 4,
        intermediate_size: int = 384,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(
            input_size=input_size,
            hidden_size=hidden_size,
            num_layers=num_layers,
            num_heads=num_heads,
            intermediate_size=intermediate_size,
            dropout=dropout,
        )
        self.hidden_size = hidden_size

        # The order of creation determines the initial weights for a seed.
        self.input_projection = nn.Sequential(
            nn.LayerNorm(input_size), nn.Dropout(dropout), nn.Linear(input_size, hidden_size)
        )
        self.position_embedding = nn.Embedding(_NUM_POSITION_EMBEDDINGS, hidden_size)
        self.step_embedding = nn.Embedding(MAX_PLAN_EDUS + 1, hidden_size)
        self.token_count_embedding = nn.Embedding(_NUM_TOKEN_COUNT_EMBEDDINGS, hidden_size)
        self.sentence_start_embedding = nn.Embedding(2, hidden_size)
        self.stop_embedding = nn.Parameter(torch.empty(1, hidden_size))
        nn.init.normal_(self.position_embedding.weight, std=0.02)
        nn.init.normal_(self.step_embedding.weight, std=0.02)
        nn.init.normal_(self.token_count_embedding.weight, std=0.02)
        nn.init.normal_(self.sentence_start_embedding.weight, std=0.02)
        nn.init.normal_(self.stop_embedding, std=0.5)

        self.encoder = nn.ModuleList(
            _TransformerLayer(hidden_size, num_heads, intermediate_size, dropout, is_decoder=False)
            for _ in range(num_layers)
        )
        self.decoder = nn.ModuleList(
            _TransformerLayer(hidden_size, num_heads, intermediate_size, dropout, is_decoder=True)
            for _ in range(num_layers)
        )
        self.encoder_norm = nn.LayerNorm(hidden_size)
        self.decoder_norm = nn.LayerNorm(hidden_size)
        self.salience_classifier = nn.Linear(hidden_size, 1)

        # The pointer is additive attention: score_projection(tanh(key + query)).
        self.key_projection = nn.Linear(hidden_size, hidden_size)
        self.query_projection = nn.Linear(hidden_size, hidden_size)
        self.score_projection = nn.Linear(hidden_size, 1)
        # By the distance from the previous EDU: a sentence's EDUs tend to be selected together.
        self.jump_bias = nn.Parameter(torch.zeros(_NUM_JUMP_BIASES))

    def encode(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return the memory [documents, choices, hidden_size] and the stop indices [documents]."""
        mean_states = _pad_inputs(examples, "vectors").to(self.stop_embedding.dtype)
        starts_sentence = _pad_inputs(examples, "opens_sentence")
        token_counts = _pad_inputs(examples, "sizes").clamp(max=_NUM_TOKEN_COUNT_EMBEDDINGS - 1)
        positions = get_choice_indices(mean_states).clamp(max=_NUM_POSITION_EMBEDDINGS - 1)
        hidden_states = (
            self.input_projection(mean_states)
            + self.sentence_start_embedding(starts_sentence)
            + self.position_embedding(positions)
            + self.token_count_embedding(token_counts)
        )

        # Append the stop choice to each document.
        hidden_states = F.pad(hidden_states, (0, 0, 0, 1))
        stop_indices = torch.tensor([len(example["sizes"]) for example in examples])
        stop_indices = copy_to_device(stop_indices, hidden_states.device)
        choice_indices = get_choice_indices(hidden_states)
        is_stop = choice_indices == stop_indices[:, None]
        hidden_states = torch.where(is_stop[..., None], self.stop_embedding, hidden_states)

        padding_mask = choice_indices > stop_indices[:, None]
        for layer in self.encoder:
            hidden_states = layer(hidden_states, padding_mask)
        return self.encoder_norm(hidden_states), stop_indices

    def compute_log_probs(
        self, memory: Tensor, stop_indices: Tensor, prefixes: Tensor, last_step_only: bool = False
    ) -> Tensor:
        """Return [documents, plans, steps, choices]: the distribution of each step's next choice.

        `prefixes` [documents, plans, steps] holds the choices so far.
        """
        step_count = prefixes.shape[2]
        choice_indices = get_choice_indices(memory)
        padding_mask = choice_indices > stop_indices[:, None]

        hidden_states = memory.take_along_dim(prefixes.flatten(1)[..., None], 1)
        hidden_states = hidden_states.view(-1, step_count, self.hidden_size)
        # The plan of a long grounded summary can have more steps than there are embeddings.
        steps = torch.arange(step_count, device=memory.device)
        hidden_states = hidden_states + self.step_embedding(steps.clamp(max=MAX_PLAN_EDUS))
        for layer in self.decoder:
            hidden_states = layer(hidden_states, padding_mask, memory)
        if last_step_only:
            hidden_states = hidden_states[:, -1:]
            prefixes = prefixes[..., -1:]

        # Both broadcast to [documents, plans, steps, choices, hidden_size].
        queries = self.query_projection(self.decoder_norm(hidden_states))
        queries = queries.view(*prefixes.shape, 1, -1)
        keys = self.key_projection(memory)[:, None, None]
        logits = self.score_projection((keys + queries).tanh_())[..., 0].float()

        distances = choice_indices - prefixes[..., None]
        is_edu = choice_indices < stop_indices[:, None, None, None]
        logits = logits + is_edu * self.jump_bias[(distances - 1).clamp(0, _NUM_JUMP_BIASES - 1)]
        is_invalid = (distances <= 0) | padding_mask[:, None, None]
        return logits.masked_fill(is_invalid, -torch.inf).log_softmax(3)

    def compute_mean_log_probs(
        self, memory: Tensor, stop_indices: Tensor, plans: Sequence[Sequence[EduIndices]]
    ) -> Tensor:
        """Return [documents, plans]: the mean log-probability per step, including the stop."""
        max_plan_count = max(len(document_plans) for document_plans in plans)
        max_edu_count = max(len(plan) for document_plans in plans for plan in document_plans)
        # Each row is choice 0, the plan's choices, and at least one 0 as padding.
        choice_table = np.zeros((len(plans), max_plan_count, max_edu_count + 2), np.int64)
        for document_index, document_plans in enumerate(plans):
            for plan_index, plan in enumerate(document_plans):
                choice_table[document_index, plan_index, 1 : len(plan) + 1] = np.add(plan, 1)
        choices = copy_to_device(torch.from_numpy(choice_table), memory.device)

        edu_counts = choices.count_nonzero(2)[..., None]
        stop_choices = stop_indices[:, None, None].expand_as(edu_counts)
        targets = choices[..., 1:].scatter(2, edu_counts, stop_choices)
        log_probs = self.compute_log_probs(memory, stop_indices, choices[..., :-1])
        target_log_probs = log_probs.gather(3, targets[..., None])[..., 0]
        return target_log_probs.masked_fill(targets == 0, 0).sum(2) / (edu_counts[..., 0] + 1)

    def _compute_losses(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return the sums of the oracle plans' cross-entropy and of the salience KL divergence."""
        memory, stop_indices = self.encode(examples)
        oracle_plans = [[tuple(example["plan"].tolist())] for example in examples]
        cross_entropies = -self.compute_mean_log_probs(memory, stop_indices, oracle_plans)

        salience_logits = self.salience_classifier(memory)[..., 0].float()
        divergences = []
        for logits, stop_index, example in zip(
            salience_logits, stop_indices, examples, strict=True
        ):
            log_probs = logits[1:stop_index].log_softmax(0)
            target_probs = (_SOFT_LABEL_SCALE * example["soft_labels"]).softmax(0)
            divergences.append(F.kl_div(log_probs, target_probs, reduction="sum"))
        return cross_entropies.sum(), torch.stack(divergences).sum()

    def forward(self, examples: Sequence[Example]) -> Tensor:
        cross_entropy, salience_kl = self._compute_losses(examples)
        return cross_entropy + salience_kl

    def compute_example_metrics(self, example: Example) -> list[float]:
        return [float(loss) for loss in self._compute_losses([example])]

    @staticmethod
    def aggregate_metrics(example_metrics: np.ndarray) -> dict[str, float]:
        cross_entropy, salience_kl = example_metrics.mean(0).tolist()
        return {
            "negative_loss": -cross_entropy - salience_kl,
            "cross_entropy": cross_entropy,
            "salience_kl": salience_kl,
        }


def _pad_inputs(examples: Sequence[Example], key: str) -> Tensor:
    return pad_sequence([example[key] for example in examples], batch_first=True)
