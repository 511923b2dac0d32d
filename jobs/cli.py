"""The `pga` command."""

from jobs import dialog
from jobs.command import make_app
from jobs.evaluate import evaluate
from jobs.export import export
from jobs.generate import generate
from jobs.join import join
from jobs.plan import plan
from jobs.prepare import prepare
from jobs.release import release
from jobs.report import report
from jobs.rerank import rerank
from jobs.status import status
from jobs.train import train

# Typer names each command after its function.
app = make_app(
    generate,
    plan,
    rerank,
    status,
    export,
    evaluate,
    report,
    release,
    join,
    prepare,
    train,
    help_text="Turn a corpus into ranked sets of diverse summaries.",
)
app.add_typer(dialog.app, name="dialog")

if __name__ == "__main__":
    app()
