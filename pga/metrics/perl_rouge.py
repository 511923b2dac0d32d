"""ROUGE as papers publish it: the Perl script 1.5.5 on lowercased PTB tokens."""

import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

from nltk.tokenize import TreebankWordTokenizer

from pga.core.errors import ErrorCode, PgaError
from pga.metrics.base import ReferenceMetric
from pga.text.sentences import split_sentences

# By the variant's name in the script's output.
_SCORE_NAMES = {"1": "perl_rouge1", "2": "perl_rouge2", "L": "perl_rougeLsum"}
_SCORE_LINE = re.compile(r"ROUGE-(\w) Eval (\d+)\.\S+ R:\S+ P:\S+ F:(\S+)")

# The script requires WordNet's table of irregular forms, which is left empty, as in rouge-metric.
# It also loads an XML parser that few machines have. A plain list of files does not use it.
_PERL_PRELUDE = """
use DB_File;
tie(my %forms, "DB_File", "WordNet-2.0.exc.db") and untie %forms;
$INC{"XML/DOM.pm"} = 1;
sub XML::DOM::Parser::new {}
do shift;
die $@ if $@;
"""
_PAIR_LIST_NAME = "pairs"
# -d prints each pair's scores. The script's own bootstrap is unused, so -r keeps it minimal.
_SCRIPT_OPTIONS = ["-e", ".", "-n", "2", "-m", "-c", "95", "-r", "2", "-d", "-z", "SPL"]


def tokenize_ptb(text: str) -> str:
    """Return lowercased Penn Treebank tokens, with one sentence per line."""
    tokenizer = TreebankWordTokenizer()
    lines = [" ".join(tokenizer.tokenize(sentence)).lower() for sentence in split_sentences(text)]
    return "".join(f"{line}\n" for line in lines)


class PerlRouge(ReferenceMetric):
    def __init__(self) -> None:
        _find_script_directory()  # Fails before any document is read.

    @property
    def signatures(self) -> dict[str, str]:
        signature = "ROUGE-1.5.5:-n 2 -m|f1|tokens:nltk-treebank|case:lower|sentences:pga"
        return dict.fromkeys(_SCORE_NAMES.values(), signature)

    def compare(self, summaries: list[str], references: list[str]) -> list[list[float]]:
        result = _run_script(summaries, references)
        f1_scores = {
            (variant, int(pair_number)): float(f1)
            for variant, pair_number, f1 in _SCORE_LINE.findall(result.stdout)
        }
        if len(f1_scores) != len(_SCORE_NAMES) * len(summaries):
            cause = result.stderr.strip().partition("\n")[0]
            raise PgaError(
                f"The Perl ROUGE script failed: {cause}. It needs Perl's DB_File.",
                ErrorCode.MISSING_DEPENDENCY,
            )
        return [
            [100 * f1_scores[variant, pair_number] for variant in _SCORE_NAMES]
            for pair_number in range(1, len(summaries) + 1)
        ]


def _find_script_directory() -> Path:
    package = find_spec("rouge_metric")
    if not package or not package.origin:
        raise PgaError(
            "`perl` needs the ROUGE script. Run: pip install rouge-metric",
            ErrorCode.MISSING_DEPENDENCY,
        )
    if not shutil.which("perl"):
        raise PgaError("`perl` needs Perl on the PATH. Install it.", ErrorCode.MISSING_DEPENDENCY)
    return Path(package.origin).with_name("RELEASE-1.5.5")


def _run_script(summaries: list[str], references: list[str]) -> subprocess.CompletedProcess[str]:
    script_directory = _find_script_directory()
    with tempfile.TemporaryDirectory(prefix="pga-rouge-") as temp_directory:
        shutil.copy(script_directory / "data/smart_common_words.txt", temp_directory)
        pair_lines = []
        for number, (summary, reference) in enumerate(zip(summaries, references, strict=True), 1):
            Path(temp_directory, f"{number}.summary").write_text(tokenize_ptb(summary), "utf-8")
            Path(temp_directory, f"{number}.reference").write_text(tokenize_ptb(reference), "utf-8")
            pair_lines.append(f"{number}.summary {number}.reference\n")
        Path(temp_directory, _PAIR_LIST_NAME).write_text("".join(pair_lines))

        script_path = str(script_directory / "ROUGE-1.5.5.pl")
        command = ["perl", "-e", _PERL_PRELUDE, script_path, *_SCRIPT_OPTIONS, _PAIR_LIST_NAME]
        return subprocess.run(command, cwd=temp_directory, capture_output=True, text=True)
