"""Tiny random models, and invented documents in their vocabulary.

pga is imported inside the functions, so that the engine's tests run with only torch and
transformers installed.
"""

import json
import random
from dataclasses import replace

import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers, processors

WORDS = [
    "the", "a", "ferry", "river", "board", "town", "book", "library", "marsh", "farmer", "school",
    "winter", "money", "bird", "wall", "rose", "fell", "paid", "said", "opened", "closed",
    "carried", "saved", "found", "new", "old", "small", "heavy", "quiet",
]  # fmt: skip
HIDDEN_SIZE = 64


def make_sentence(rng):
    clause_count = rng.randint(1, 2)
    clauses = [" ".join(rng.choices(WORDS, k=rng.randint(5, 8))) for _ in range(clause_count)]
    return ", ".join(clauses) + "."


def make_article(seed, sentence_count=6):
    rng = random.Random(seed)
    return " ".join(make_sentence(rng) for _ in range(sentence_count))


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def make_random_model(
    family,
    vocab_size,
    *,
    hidden_size=HIDDEN_SIZE,
    num_heads=1,
    max_positions=128,
    seed=0,
    **generation,
):
    """The weights are large enough that outputs depend on the source and ties are unlikely."""
    torch.manual_seed(seed)
    is_bart = family == "bart"
    config_class = transformers.BartConfig if is_bart else transformers.PegasusConfig
    eos_token_id = 2 if is_bart else 1
    config = config_class(
        vocab_size=vocab_size,
        d_model=hidden_size,
        max_position_embeddings=max_positions,
        encoder_layers=2,
        encoder_attention_heads=num_heads,
        encoder_ffn_dim=2 * hidden_size,
        decoder_layers=2,
        decoder_attention_heads=num_heads,
        decoder_ffn_dim=2 * hidden_size,
        pad_token_id=1 if is_bart else 0,
        eos_token_id=eos_token_id,
        forced_eos_token_id=eos_token_id,
        decoder_start_token_id=2 if is_bart else 0,
        activation_function="gelu" if is_bart else "relu",
        scale_embedding=not is_bart,
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                scale = 0.02 if "shared" in name and not is_bart else 0.15
                parameter.add_(scale * torch.randn_like(parameter))
        model.final_logits_bias.normal_(std=0.5)
    model.generation_config.update(**generation)
    return model


def make_bart_tokenizer():
    """A byte-level BPE, like BART's, in which each of `WORDS` is one token."""
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([f"{word} {word}" for word in WORDS], trainer)
    backend.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), add_prefix_space=False
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>"
    )


def make_pegasus_tokenizer():
    """A unigram model in which, as in PEGASUS, the special tokens are also pieces."""
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<mask_1>", "<mask_2>", "<unk>")]
    pieces += [(f"\u2581{word}", -2.0) for word in WORDS]
    pieces += [(character, -6.0) for character in ["\u2581", *map(chr, range(33, 127))]]
    return transformers.PegasusTokenizer(vocab=pieces, additional_special_tokens=[])


def save_summarizer(directory, family="bart", *, marked=False, max_positions=128, seed=0):
    tokenizer = make_bart_tokenizer() if family == "bart" else make_pegasus_tokenizer()
    if marked:
        tokenizer.add_tokens(["<e>", "</e>"])
    model = make_random_model(
        family,
        len(tokenizer),
        max_positions=max_positions,
        seed=seed,
        num_beams=2,
        min_length=6,
        max_length=14,
        length_penalty=2.0,
        no_repeat_ngram_size=3,
        early_stopping=True,
        forced_bos_token_id=0 if family == "bart" else None,
    )
    # Favour whole words, so that ROUGE has something to count.
    word_ids = [tokenizer.encode(f"a {word}", add_special_tokens=False)[-1] for word in WORDS]
    model.final_logits_bias[0, [*word_ids, model.config.eos_token_id]] += 8
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def save_classifier(directory, labels=("contradiction", "ENTAILMENT", "neutral")):
    tokenizer = make_bart_tokenizer()
    config = make_random_model("bart", len(tokenizer)).config
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.init_std = 0.15  # large enough that the logits depend on the input
    transformers.BartForSequenceClassification(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def save_heads(directory, model):
    """Save a random planner, and a segmenter trained briefly to start EDUs after punctuation."""
    from pga.config.training import TrainingOverrides
    from pga.config.training_presets import build_training_config
    from pga.hub.resolver import resolve_model
    from pga.models.planner_head import PlannerHead
    from pga.models.segmenter_head import SegmenterHead
    from pga.training.tasks.heads import SegmenterTask

    config = build_training_config("segmenter", overrides=TrainingOverrides(model=model))
    task = SegmenterTask(config, "fp32")
    examples = []
    for seed in range(60):
        features = task.build_features(make_gold_document(seed))
        examples.append({name: torch.from_numpy(array) for name, array in features.items()})

    torch.manual_seed(0)
    segmenter = SegmenterHead(HIDDEN_SIZE, task.layers, hidden_size=32, dropout=0.0)
    optimizer = torch.optim.Adam(segmenter.parameters(), 5e-3)
    for example in examples * 4:
        optimizer.zero_grad()
        segmenter([example]).backward()
        optimizer.step()
    planner = PlannerHead(HIDDEN_SIZE, hidden_size=16, intermediate_size=32)

    for head in (segmenter, planner):
        (directory / head.kind).mkdir()
        head.save(head.state_dict(), resolve_model(model), directory / head.kind)
    return {kind: str(directory / kind) for kind in ("segmenter", "planner")}


def make_gold_row(seed, sentence_count=6):
    """An input row whose EDUs end at each comma and full stop."""
    text = make_article(seed, sentence_count)

    def get_spans(delimiters):
        ends = [index + 1 for index, character in enumerate(text) if character in delimiters]
        starts = [0, *(end + 1 for end in ends[:-1])]
        return [list(span) for span in zip(starts, ends, strict=True)]

    return {"id": str(seed), "text": text, "edus": get_spans(",."), "sentences": get_spans(".")}


def make_gold_document(seed):
    from pga.readers.article_parser import parse_article, parse_list_columns
    from pga.readers.record import Record

    record = Record("", make_gold_row(seed))
    document = parse_article(record, {"text": "text"}, seed)
    parse_list_columns(document, record, {}, ["edus"])
    return document


def make_candidate_set(document_id, reference, *candidates, seed=0, **fields):
    """A finished document. `candidates` are (text, plan), best first and generated last first."""
    from pga.core.document import Candidate

    document = replace(make_gold_document(seed), id=document_id, reference=reference)
    document.candidates = [
        Candidate(text, plan, score=-rank, beam=len(candidates) - 1 - rank)
        for rank, (text, plan) in enumerate(candidates)
    ]
    return replace(document, **fields)


def save_run(url, documents, method="pga", shard_size=2, passthrough_schema=None, **settings):
    from pga.runs.run import Run

    run = Run(url)
    run.begin({"kind": "generate", "method": method, **settings})
    for shard_index, start in enumerate(range(0, len(documents), shard_size)):
        shard = documents[start : start + shard_size]
        run.write_shard(shard_index, shard, "generate", {}, passthrough_schema)
    run.finish(len(documents))
    return run.url
