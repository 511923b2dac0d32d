"""Compares each loss with one that transformers computes on the saved model, unpacked."""

import math
from itertools import combinations

import pytest
import torch
import transformers

from pga.metrics.rouge import compute_rouge
from pga.models.planner_head import PlannerHead
from pga.models.registry import ModelRegistry
from pga.pipeline.run_stages import run_stages
from pga.stages.rerankers.likelihood import LikelihoodReranker
from pga.text.oracle import compute_oracle
from pga.training.state_dict import get_state_dict
from pga.training.tasks.abstractor import compute_unlikelihood_loss, draw_random_plan
from tests import tiny, trainings

ROWS = trainings.make_rows(3)
for_each_family = pytest.mark.parametrize("family", ["bart", "pegasus"])


@pytest.fixture(scope="module")
def models(bart, tmp_path_factory):
    pegasus = tiny.save_summarizer(tmp_path_factory.mktemp("pegasus"), "pegasus")
    return {"bart": bart, "pegasus": pegasus}


class UntrainedModel:
    """A task's initial loss on `rows`, and its saved model as transformers loads it."""

    def __init__(self, part, directory, rows=ROWS, **overrides):
        spec = trainings.make_spec(part, rows, directory, **overrides)
        task = spec.task
        dataset = trainings.load_dataset(spec)
        network = task.build_network().eval()
        self.documents = dataset.get_documents()
        torch.manual_seed(0)
        self.loss = network(list(dataset)).item() / task.get_loss_denominator(dataset)

        self.directory = directory / "saved"
        self.directory.mkdir()
        task.save_model(network, get_state_dict(network), self.directory)
        self.hf_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self.directory)
        self.hf_tokenizer = transformers.AutoTokenizer.from_pretrained(self.directory)
        self.marker_ids = self.hf_tokenizer.convert_tokens_to_ids(["<e>", "</e>"])

    def tokenize_source(self, document, plan=()):
        start_marker_id, end_marker_id = self.marker_ids
        token_ids = []
        for index, edu_text in enumerate(document.edu_texts()):
            edu_text = edu_text.strip()
            if index > 0 and self.hf_model.config.model_type == "bart":
                edu_text = " " + edu_text
            edu_ids = self.hf_tokenizer.encode(edu_text, add_special_tokens=False)
            token_ids += [start_marker_id, *edu_ids, end_marker_id] if index in plan else edu_ids
        *prefix_ids, eos_token_id = self.hf_tokenizer.encode("")
        return torch.tensor([[*prefix_ids, *token_ids, eos_token_id]])

    @torch.no_grad()
    def compute_log_probs(self, document, text, plan=(), with_start_token=True):
        """Return each label's log-probability, and the vocabulary's mean at each position."""
        token_ids = self.hf_tokenizer.encode(text)
        if with_start_token:
            token_ids.insert(0, self.hf_model.config.decoder_start_token_id)
        output = self.hf_model(
            self.tokenize_source(document, plan), decoder_input_ids=torch.tensor([token_ids[:-1]])
        )
        log_probs = output.logits[0].double().log_softmax(1)
        return log_probs[range(len(token_ids) - 1), token_ids[1:]], log_probs.mean(1)

    def compute_smoothed_losses(self, document, plan=()):
        label_log_probs, mean_log_probs = self.compute_log_probs(document, document.reference, plan)
        return -0.9 * label_log_probs - 0.1 * mean_log_probs


@for_each_family
def test_summarizer_loss_is_smoothed_cross_entropy_per_token(models, family, tmp_path):
    model = UntrainedModel("summarizer", tmp_path, model=models[family])
    token_losses = [model.compute_smoothed_losses(document) for document in model.documents]
    assert model.loss == pytest.approx(torch.cat(token_losses).mean().item(), rel=1e-5)


@for_each_family
@pytest.mark.parametrize(
    ("overrides", "plan_weight", "unlikelihood_weight", "plain_weight"),
    [
        ({}, 1, 1, 10),
        ({"preset": "nyt", "plan_weight": 2}, 2, 2, 0),
        ({"unlikelihood_weight": 0, "plain_weight": 1}, 1, 0, 1),
    ],
)
def test_abstractor_loss_is_weighted_sum_of_three_terms(
    models, family, overrides, plan_weight, unlikelihood_weight, plain_weight, tmp_path
):
    model = UntrainedModel(
        "abstractor", tmp_path, model=models[family], min_length=4, max_length=20, **overrides
    )
    torch.manual_seed(0)
    random_plans = [
        draw_random_plan(len(document.edus), document.oracle) for document in model.documents
    ]
    token_losses = []
    for document, random_plan in zip(model.documents, random_plans, strict=True):
        log_probs, _ = model.compute_log_probs(document, document.reference, random_plan)
        token_losses.append(
            plan_weight * model.compute_smoothed_losses(document, document.oracle)
            - unlikelihood_weight * (1 - log_probs.exp()).log()
            + plain_weight * model.compute_smoothed_losses(document)
        )
    assert model.loss == pytest.approx(torch.cat(token_losses).mean().item(), rel=1e-5)
    start_embedding, end_embedding = model.hf_model.get_input_embeddings().weight[-2:]
    assert torch.cosine_similarity(start_embedding, end_embedding, dim=0) < 0.5


def test_unlikelihood_loss_is_exact_near_probability_one():
    logits = torch.tensor([[50.0, 0, 0]], requires_grad=True)
    loss = compute_unlikelihood_loss(logits, torch.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(50 - math.log(2))
    assert logits.grad[0].tolist() == pytest.approx([1, -0.5, -0.5])


def test_random_plan_avoids_oracle_and_varies():
    torch.manual_seed(0)
    plans = {tuple(draw_random_plan(6, oracle=[1, 4])) for _ in range(99)}
    assert plans == set(combinations([0, 2, 3, 5], 2))
    assert draw_random_plan(3, oracle=[0, 2]) == [1]
    assert draw_random_plan(1, oracle=[0]) == []


@pytest.mark.parametrize(
    ("family", "overrides", "length_penalty", "score_scale"),
    [
        ("bart", {}, 2, 1),
        ("bart", {"likelihood_weight": 0.1, "length_penalty": 1}, 1, 1),
        ("pegasus", {"preset": "xsum"}, 0.6, 0.01),
    ],
)
def test_reranker_loss_matches_brio(
    models, family, overrides, length_penalty, score_scale, tmp_path
):
    row = tiny.make_gold_row(5)
    words = row["text"].split()
    texts = [" ".join(words[start:end]) for start, end in ((6, 13), (0, 9), (3, 9), (7, 16))]
    row |= {"reference": " ".join(words[:9]), "candidates": [*texts, texts[0]]}
    unusable_row = ROWS[0] | {"candidates": ["the same", "the same"]}
    model = UntrainedModel(
        "reranker", tmp_path, [row, unusable_row], model=models[family], **overrides
    )
    [document] = model.documents

    texts.sort(key=lambda text: -sum(compute_rouge(text, row["reference"])))
    scores = []
    for text in texts:
        # BRIO starts BART's decoder from the tokenizer's BOS token.
        log_probs, _ = model.compute_log_probs(document, text, with_start_token=family != "bart")
        scores.append(log_probs.sum().item() / len(log_probs) ** length_penalty)
    ranking_loss = 0
    for better, worse in combinations(range(4), 2):
        rank_gap = worse - better
        hinge_loss = max(0, score_scale * (scores[worse] - scores[better]) + 0.001 * rank_gap)
        ranking_loss += hinge_loss / (4 - rank_gap)
    likelihood_loss = model.compute_smoothed_losses(document).mean().item()
    expected_loss = 10 * ranking_loss + overrides.get("likelihood_weight", 0) * likelihood_loss
    assert ranking_loss > 0
    assert model.loss == pytest.approx(expected_loss, rel=1e-4)

    reranker = LikelihoodReranker(ModelRegistry("fp32").get_model("reranker", str(model.directory)))
    run_stages([reranker], [document], batch_size=1)
    inference_scores = {candidate.text: candidate.score for candidate in document.candidates}
    assert inference_scores == pytest.approx(dict(zip(texts, scores, strict=True)), rel=1e-4)


def build_planner_inputs(model, document):
    """Mean-pool the encoder states of the whole document and of each EDU, markers included."""
    token_ids = model.tokenize_source(document, plan=range(len(document.edus)))
    states = model.hf_model.get_encoder()(token_ids).last_hidden_state[0]
    starts, ends = ((token_ids[0] == marker_id).nonzero()[:, 0] for marker_id in model.marker_ids)
    edu_states = [states[start : end + 1] for start, end in zip(starts, ends, strict=True)]
    spans = [torch.cat(edu_states), *edu_states]
    return {
        "vectors": torch.stack([span.mean(0) for span in spans]),
        "sizes": torch.tensor([len(span) for span in spans]),
        "opens_sentence": torch.tensor([-2, -1, *document.get_sentence_indices()]).diff().sign(),
    }


def compute_planner_loss(head, inputs, document):
    """Return the mean cross-entropy of the oracle's choices, plus the salience KL divergence."""
    memory, stop_indices = head.encode([inputs])
    plan, soft_labels = compute_oracle(document.edu_texts(), document.reference)
    choices = [0, *(edu_index + 1 for edu_index in plan), len(document.edus) + 1]
    choice_log_probs = []
    for position in range(1, len(choices)):
        prefix = torch.tensor([[choices[:position]]])
        log_probs = head.compute_log_probs(memory, stop_indices, prefix)
        choice_log_probs.append(log_probs[0, 0, -1, choices[position]])
    cross_entropy = -sum(choice_log_probs) / len(choice_log_probs)

    target_salience = (10 * torch.tensor(soft_labels)).softmax(0)
    salience = head.salience_classifier(memory)[0, 1:-1, 0].softmax(0)
    return cross_entropy + (target_salience * (target_salience / salience).log()).sum()


@for_each_family
@torch.no_grad()
def test_planner_loss_uses_mean_states_of_marked_edus(models, family, tmp_path):
    model = UntrainedModel("planner", tmp_path, model=models[family])
    head = ModelRegistry("fp32").get_head(PlannerHead, str(model.directory)).network
    sizes = model.hf_model.config.sizes
    assert (sizes["width"], sizes["feed"], sizes["layers"]) == (64, 128, 2)
    losses = [
        compute_planner_loss(head, build_planner_inputs(model, document), document)
        for document in model.documents
    ]
    assert model.loss == pytest.approx(sum(losses).item() / len(losses), rel=1e-4)
