"""`kbfactor train`, with an option for each setting."""

from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

import kbfactor
from kbfactor.api.requests import TrainRequest
from kbfactor.cli import options
from kbfactor.core.presets import FROM_DATA, PRESETS, resolve_settings
from kbfactor.core.settings import Settings, value_type
from kbfactor.data.options import ReadOptions

# The sections of `--help`, in order, each with the names of its options' parameters.
_TOPICS = {
    "Common options": "out overwrite target minutes names model preset seed quiet as_json",
    "Reading the data": "columns sheet encoding skip_bad_rows names_columns relation_name "
    "split_seed split_by_time accept_terms",
    "Names, text and attributes as evidence": "nodes attributes skip_columns text_model node_data",
    "Resuming and updating a run": "resume from_run all_facts",
    "Large graphs": "ray partitions",
    "The embeddings": "dim init_std oov plugins",
    "The training steps": "epochs batch_size negatives shuffle replacement learning_rate "
    "initial_accumulator epsilon clip_norm kernel",
    "Validation and early stopping": "check_every patience min_gain valid_sample sides calibrate",
    "The preset fast": "regularization light_epoch relation_weight reciprocal shared_negatives "
    "average_weights",
    "Paths and the re-ranker": "path_length path_budget shortlist rehearsals",
    "The papers' presets": "loss margin l2 unit_norm fresh_negatives filter_negatives",
    "Sums of models": "joint penalty trial_epochs batch_penalty pair_negatives aligned_negatives",
}


class _GroupedHelp(click.Command):
    """Lists its options by topic. Those that `_TOPICS` does not name come last."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        left = {
            option.name: record
            for option in self.get_params(context)
            if isinstance(option, click.Option) and (record := option.get_help_record(context))
        }
        sections = {
            topic: [left.pop(name) for name in names.split() if name in left]
            for topic, names in _TOPICS.items()
        }
        for topic, records in (sections | {"Other options": list(left.values())}).items():
            if records:
                with formatter.section(topic):
                    formatter.write_dl(records)


def setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option for each setting. One that is not given stays None, for the preset to fill."""
    for setting in reversed(fields(Settings)):
        flag = setting.name.replace("_", "-")
        choices = setting.metadata.get("choices")
        command = click.option(
            f"--{flag}/--no-{flag}" if setting.type is bool else f"--{flag}",
            type=value_type(setting),
            default=None,
            metavar=f"[{'|'.join(choices)}]" if choices else None,
            help=setting.metadata["help"] + _defaults(setting),
        )(command)
    return command


def _defaults(setting: Field[Any]) -> str:
    if setting.default is None or setting.name == "preset":
        return ""
    fast, ijcai = (
        "from the data" if setting.name in FROM_DATA[preset] else PRESETS[preset].get(setting.name)
        for preset in ("fast", "ijcai")
    )
    shown = {"fast": fast, "default" if fast is None else "paper": setting.default, "ijcai": ijcai}
    return f"  [{'; '.join(f'{name}: {own}' for name, own in shown.items() if own is not None)}]"


@click.command(cls=_GroupedHelp)
@click.argument("data", nargs=-1, callback=options.one_or_list)
@options.options_of(TrainRequest, ReadOptions)
@setting_options
@options.plugins
@options.quiet
@options.as_json
def train(
    data: str | list[str] | None,
    out: str | None,
    quiet: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a model on DATA, and save it as a run.

    DATA is a file of (head, relation, tail) facts, a folder of splits, or the name of a data set
    such as geo. It may be left out with --resume or --from. The defaults give the most accurate
    model, so this is usually enough:

    \b
      kbfactor train facts.csv --out runs/mine
    """
    from kbfactor.cli import output

    if out is None:
        if data is None or choices["from_run"]:
            raise click.UsageError("Give DATA. With --from, or to resume without DATA, give --out.")
        model = resolve_settings(**{s.name: choices[s.name] for s in fields(Settings)}).model
        first = data[0] if isinstance(data, list) else data
        path = Path(first).expanduser()
        name = (
            path.resolve().name if path.is_dir() else path.name if path.exists() else first.lower()
        )
        out = f"runs/{name.partition('.')[0]}-{model}"
    run = kbfactor.train(data, out=out, progress=not quiet, **choices)
    if as_json:
        output.print_json({"out": out, **run.summary})
    else:
        output.print_training(run.summary, out)
