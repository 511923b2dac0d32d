import json
from pathlib import Path
from unittest.mock import create_autospec

import datasets
import huggingface_hub
import pyarrow as pa
import pytest
import transformers
from rouge_score.rouge_scorer import RougeScorer

from benchmarks.nitf import make_nitf_article, write_month_archive
from pga.core.document import Candidate
from pga.readers.corpus import Corpus
from pga.release.hub import count_verbatim_words
from pga.runs.run import Run
from pga.runs.schema import build_passthrough_schema
from pga.storage.factory import open_store
from tests import tiny

REFERENCE = "The ferry rose. Money fell."
# Best first by the re-ranker, and the other way by ROUGE.
TEXTS = "A quiet marsh.", "The ferry opened.", "The ferry rose. Money paid."
MODELS = {
    "abstractor": {"name": "s3://secret-bucket/model", "revision": "abc"},
    "planner": {"name": "/home/secret/planner", "revision": "def"},
    "reranker": {"name": "Yale-LILY/brio-cnndm-cased", "revision": "123"},
}
PASSTHROUGH_COLUMN = "<b>|url"


@pytest.fixture(autouse=True)
def isolate_datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def make_run(url, prefix="", method="pga"):
    def make_document(name, split, texts=TEXTS, reference=REFERENCE, **fields):
        candidates = ((text, (0,)) for text in texts)
        fields |= {"split": split, "passthrough_columns": {PASSTHROUGH_COLUMN: name}}
        document = tiny.make_candidate_set(prefix + name, reference, *candidates, **fields)
        for candidate in document.candidates:
            candidate.faithfulness = 0.5
        return document

    documents = [
        make_document("a", "train"),
        make_document("few", "train", TEXTS[:1]),
        make_document("b", "validation"),
        make_document("c", "test"),
        make_document("bare", "test", reference=None),
        make_document("lost", "test", error="/home/secret/a.csv line 3: the text is empty"),
        make_document("d", "train"),
    ]
    schema = build_passthrough_schema([pa.field(PASSTHROUGH_COLUMN, pa.string())], "cnndm")
    settings = {
        "models": MODELS,
        "candidates": 3,
        "input": {"name": "secret"},
        "endpoint": "secret",
    }
    return tiny.save_run(url, documents, method, passthrough_schema=schema, **settings)


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "secret-run")


def test_rows_without_a_split_take_it_from_the_input_name(run_cli, tmp_path):
    runs = [
        tiny.save_run(
            tmp_path / name,
            [tiny.make_candidate_set(name, REFERENCE, (TEXTS[0], (0,)))],
            input={"name": name},
        )
        for name in ("articles", "test")
    ]
    assert run_cli("release", *runs, output=tmp_path / "release").exit_code == 0
    assert load_ids(tmp_path / "release") == {"train": ["articles"], "test": ["test"]}


def read_all_bytes(directory):
    return b"".join(
        path.read_bytes() for path in sorted(Path(directory).rglob("*")) if path.is_file()
    )


def load_ids(directory, name=None):
    loaded = datasets.load_dataset(str(directory), name)
    return {split: list(rows["id"]) for split, rows in loaded.items()}


def test_datasets_opens_a_hub_release_and_card_omits_only_secrets(run_cli, run, tmp_path):
    output = tmp_path / "out"
    assert "which failed: 1" in run_cli("release", run, output=output).output
    assert load_ids(output) == {
        "train": ["a", "few", "d"],
        "validation": ["b"],
        "test": ["c", "bare"],
    }
    assert (
        datasets.load_dataset(str(output), split="train")[0]
        == next(Run(run).iter_tables()).to_pylist()[0]
    )
    card = huggingface_hub.DatasetCard.load(output / "README.md").text
    top_ranked_score = 100 * RougeScorer(["rouge1"]).score(REFERENCE, TEXTS[0])["rouge1"].fmeasure
    for part in (
        "| reranker | Yale-LILY/brio-cnndm-cased | 123 |",
        "| abstractor | a private model | abc |",
        f"| test | top-ranked | {top_ranked_score:.2f} |",
        "| test | best candidate | 80.00 |",
        "belong to CNN",
        "Hermann et al.",
        "`plan`",
    ):
        assert part in card
    first_bytes = read_all_bytes(output)
    assert PASSTHROUGH_COLUMN not in card and b"secret" not in first_bytes
    assert (
        run_cli("release", run, output=output).exit_code == 0
        and read_all_bytes(output) == first_bytes
    )
    assert len(list(Corpus(str(output)).iter_documents())) == 6


def test_runs_of_one_recipe_merge_and_others_become_configurations(run_cli, run, tmp_path, s3_url):
    others = make_run(s3_url, "2"), make_run(tmp_path / "beam", method="beam")
    assert run_cli("release", run, *others, output=tmp_path / "out").exit_code == 0
    assert load_ids(tmp_path / "out")["validation"] == ["b", "2b"]
    assert load_ids(tmp_path / "out", "beam")["validation"] == ["b"]


def test_runs_of_different_recipe_versions_are_not_merged(run_cli, tmp_path):
    document = tiny.make_candidate_set("a", REFERENCE, (TEXTS[0], (0,)))
    runs = [
        tiny.save_run(tmp_path / str(version), [document], recipe_version=version)
        for version in (1, 2)
    ]
    assert run_cli("release", *runs, output=tmp_path / "out").exit_code == 0
    configs = json.loads((tmp_path / "out/release.json").read_text())["configs"]
    versions = {name: config["settings"].get("recipe_version") for name, config in configs.items()}
    assert versions == {"pga": None, "pga-2": 2}


def test_brio_gets_numbered_sets_of_equal_size_scored_by_rouge(run_cli, run, tmp_path):
    result = run_cli("release", run, format="brio", output=tmp_path / "out")
    assert "fewer than 3 candidates: 1" in result.output and "no reference: 1" in result.output
    directory = tmp_path / "out/diverse"
    names = [path.relative_to(directory).as_posix() for path in sorted(directory.rglob("*.json"))]
    assert names == ["test/0.json", "train/0.json", "train/1.json", "val/0.json"]
    example = json.loads((directory / "test/0.json").read_text())
    assert example["abstract"] == ["the ferry rose .", "money fell ."]
    assert " ".join(example["article_untok"]) + "\n" == (directory / "test.source").read_text()
    assert (directory / "test.target").read_text() == REFERENCE + "\n"
    best = max(example["candidates_untok"], key=lambda pair: pair[1])
    assert best == [["The ferry rose.", "Money paid."], pytest.approx((0.8 + 0.75 + 0.8) / 3)]
    assert [score for _, score in example["candidates"]] == [
        score for _, score in example["candidates_untok"]
    ]


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({}, {"c": (2, 0)}),
        ({"pair_by": "score", "margin": 2, "pairs": 5}, {"c": (0, 2), "bare": (0, 2)}),
    ],
)
def test_preferences_pair_the_best_with_the_worst(run_cli, run, tmp_path, options, pairs):
    output = tmp_path / "out"
    prompt = "{x} {document}:"
    run_cli("release", run, format="preferences", output=output, prompt=prompt, **options)
    rows = datasets.load_dataset(str(output), split="test")
    actual_pairs = [
        (row["id"], (TEXTS.index(row["chosen"]), TEXTS.index(row["rejected"]))) for row in rows
    ]
    assert actual_pairs == list(pairs.items())
    assert rows[0]["prompt"] == f"{{x}} {tiny.make_article(0)}:"


def test_trl_trains_on_preferences(run_cli, run, bart, tmp_path):
    trl = pytest.importorskip("trl")
    run_cli("release", run, format="preferences", output=tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(bart)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    trainer = trl.DPOTrainer(
        str(tmp_path / "model"),
        args=trl.DPOConfig(str(tmp_path), max_steps=1, use_cpu=True, bf16=False, report_to=[]),
        train_dataset=datasets.load_dataset(str(tmp_path / "out"), split="train"),
        processing_class=tokenizer,
    )
    assert TEXTS[2] in tokenizer.decode(trainer.train_dataset[0]["chosen_ids"])
    assert trainer.train().training_loss == pytest.approx(0.693, abs=0.01)


@pytest.mark.parametrize(
    ("corrupt", "options", "message"),
    [
        (lambda run: (run / "manifest.json").unlink(), {}, "is not finished"),
        (
            lambda run: (run / "data/part-000002.parquet").write_bytes(b"x"),
            {},
            "match its checksum",
        ),
        (lambda run: open_store(run.with_name("out")).write("mine", b""), {}, "holds other files"),
        (id, {"format": "brio", "candidates": 4}, "No set can be released: 5 with fewer"),
        (id, {"format": "preferences", "margin": 1}, "No document gives a pair"),
        (id, {"margin": 0}, "--margin does not apply to --format hub"),
    ],
)
def test_a_rejected_release_writes_nothing(run_cli, run, tmp_path, corrupt, options, message):
    corrupt(Path(run))
    result = run_cli("release", run, output=tmp_path / "out", **options)
    assert result.exit_code == 1 and message in result.output
    assert not read_all_bytes(tmp_path / "out")


def test_a_document_is_never_released_twice(run_cli, run, tmp_path):
    assert (
        "'a' of the split train is in both"
        in run_cli("release", run, run, output=tmp_path / "o").output
    )


@pytest.fixture
def hub(monkeypatch):
    api = create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", api)
    api().whoami.return_value = {"name": "me"}
    api().repo_exists.return_value = False
    return api()


def test_a_push_is_private_and_never_overwrites_another_data_set(run_cli, run, hub, tmp_path):
    def push_release(*arguments):
        return run_cli("release", run, *arguments, output=tmp_path / "out", push="sets")

    assert push_release().exit_code == 0
    hub.create_repo.assert_called_once_with(
        "me/sets", repo_type="dataset", private=True, exist_ok=True
    )
    assert (
        sorted(hub.upload_folder.call_args.kwargs["allow_patterns"])
        == open_store(tmp_path / "out").list_names()
    )
    hub.update_repo_settings.assert_not_called()
    hub.repo_exists.return_value = True
    hub.dataset_info("").private = False
    assert "is public already" in push_release().output
    hub.list_repo_files.return_value = ["theirs.csv"]
    assert "holds another data set" in push_release("--public").output
    assert hub.upload_folder.call_count == 1


def test_nyt_is_released_without_text_and_joined_again(run_cli, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("PGA_DATA", str(tmp_path))
    articles = [
        make_nitf_article(str(index), f"Licensed{index} " * 200, "Private " * 100)
        for index in range(3)
    ]
    write_month_archive(tmp_path / "nyt", 2006, 1, articles)
    with Corpus(dataset="nyt").materialize() as materialized_corpus:
        documents = materialized_corpus.read_documents(range(3))
    for document in documents:
        document.candidates = [
            Candidate(text, faithfulness=0.5) for text in ("Private one.", "Two.")
        ]
    run = tiny.save_run(
        tmp_path / "run", documents, passthrough_schema=materialized_corpus.passthrough_schema
    )
    textless, joined, brio = (tmp_path / name for name in ("bare", "joined", "brio"))

    assert "licensed text is left out" in run_cli("release", run, output=textless).output
    rows = datasets.load_dataset(str(textless), split="test")
    assert "Licensed" not in str(rows[:]) and "Private Private" not in str(rows[:])
    assert list(rows["id"]) == ["0", "1", "2"] and "edus" in rows.column_names
    assert "0.0% of the candidates' words are verbatim" in (textless / "README.md").read_text()
    for source in (run, str(textless)):
        assert "pga join" in run_cli("release", source, format="brio", output=brio).output
    assert "never pushed" in run_cli("release", run, "--with-text", push="x", output=brio).output

    assert run_cli("join", str(textless), output=joined).exit_code == 0
    expected_rows = pa.concat_tables(Run(run).iter_tables()).to_pylist()
    assert list(datasets.load_dataset(str(joined), split="test")) == expected_rows
    assert "test 3" in run_cli("release", str(joined), format="brio", output=brio).output
    datasets.load_dataset(str(joined), split="test").to_csv(exported := tmp_path / "a.csv")
    for copy in (run, f"{run}/data/*.parquet", str(joined), str(exported)):
        with Corpus(copy).materialize() as materialized_corpus:
            assert materialized_corpus.dataset == "nyt"

    write_month_archive(
        tmp_path / "nyt", 2006, 1, [*articles[:2], articles[2].replace(b"Private", b"Other")]
    )
    assert (
        "other text for the article '2'"
        in run_cli("join", str(textless), output=tmp_path / "x").output
    )


def test_verbatim_words_are_those_inside_a_shared_5_gram():
    texts = ["A b, c d e f. New a b c d", "g"]
    assert count_verbatim_words(texts, "a b c d e f g") == (6, 12)
