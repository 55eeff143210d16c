"""The `kbfactor` command: parse, call, print.

Each command imports what it needs only when it runs, so that `--help` is instant.
"""

import atexit
import gc
import logging
import os
import sys
from functools import partial
from typing import Any

import click

from kbfactor import __version__
from kbfactor.cli import curating, data, questions, results, table, train
from kbfactor.core.device import DEVICE_VARIABLE, DEVICES
from kbfactor.core.errors import InputError
from kbfactor.core.text import printable
from kbfactor.curation.requests import FIND_REQUESTS


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (InputError, OSError) as error:
            raise _Mistake(printable(str(error))) from None
        except MemoryError:
            raise _Mistake("Out of memory. Lower --negatives, --batch-size or --dim.") from None


def quiet_tensorflow() -> None:
    """Keep TensorFlow's start-up notices off standard error, unless the user asks for them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its notice ignores the log level
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def _let_idle_threads_sleep() -> None:
    """Keep the threads of OpenMP and OpenBLAS from spinning. Each reads this as it is loaded."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # 2^12 cycles, and not 2^28


def _spare_the_collector() -> None:
    """Collect less garbage, since searching the libraries' modules slows the start and exit."""
    atexit.register(gc.freeze)
    context = click.get_current_context()
    # This is for short commands only, since training must let go of its earlier models.
    if context.invoked_subcommand in ("predict", "score", "discover", "audit", "duplicates"):
        context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(1_000_000)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find the facts missing from a knowledge base.

    DATA is a file of triples, a folder with train, valid and test files, or a name: geo (bundled),
    fb15k, fb15k-237, wn18, wn18rr, nyt-fb, umls, nations, codex-s. RUN is the folder that
    `train` wrote. With DATA in place of a run, a pretrained model answers from all of its facts.
    """
    quiet_tensorflow()
    _let_idle_threads_sleep()
    _spare_the_collector()
    if sys.stdout is None:  # it was closed, as by `>&-`, and the files to write may still matter
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    # Labels are read as UTF-8, so a redirected result must be too, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]


for command in (
    data.stats,
    data.schema,
    data.split,
    train.train,
    results.evaluate,
    questions.predict,
    questions.score,
    *map(curating.search_command, FIND_REQUESTS),
    curating.match,
    curating.review,
    curating.verdicts,
    curating.apply,
    curating.serve,
    results.report,
    results.compare,
    results.export,
    table.table,
):
    main.add_command(command)


def _choose_device(context: click.Context, option: click.Parameter, device: str | None) -> None:
    if device:
        os.environ[DEVICE_VARIABLE] = device


for name in ("train", "evaluate", "discover", "report", "compare", "serve"):
    click.option(
        "--device",
        type=click.Choice(DEVICES),
        expose_value=False,
        callback=_choose_device,
        help="Where embeddings train and rank. The default is auto, which takes a GPU if there is "
        f"one. In Python, set the variable {DEVICE_VARIABLE}.",
    )(main.commands[name])
