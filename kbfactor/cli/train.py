"""`kbfactor train`, with an option for each setting."""

from copy import copy
from dataclasses import Field, fields
from pathlib import Path
from types import MappingProxyType
from typing import Any

import click

import kbfactor
from kbfactor.api.requests import TrainRequest
from kbfactor.cli import options
from kbfactor.core.options import option_names
from kbfactor.core.presets import FROM_DATA, PRESETS, resolve_settings
from kbfactor.core.settings import Settings
from kbfactor.data.options import ReadOptions

# The sections of `--help`, in order, each with the names of its options' parameters.
_TOPICS = {
    "Common options": "out overwrite target minutes names model preset seed quiet as_json",
    "Reading the data": "columns sheet schema encoding skip_bad_rows names_columns relation_name "
    "split_seed split_by_time accept_terms",
    "Names, text and attributes as evidence": "nodes attributes skip_columns text_model node_data",
    "Resuming and updating a run": "resume from_run whole add all_facts",
    "Large graphs": "device ray partitions",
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


def _setting_option(setting: Field[Any]) -> options.Decorator:
    """Return a setting's option. If it is not given it stays None, for the preset to fill."""
    details: dict[str, Any] = {"default": None, "show_default": False}
    details |= {"help": setting.metadata["help"] + _defaults(setting)}
    if choices := setting.metadata.get("choices"):
        # `resolve_settings` checks the choice, since its message offers the nearest one.
        details |= {"type": str, "metavar": f"[{'|'.join(choices)}]"}
    if setting.type is bool:
        setting = copy(setting)
        both_flags = f"{setting.name}/--no-{setting.name}"
        setting.metadata = MappingProxyType({**setting.metadata, "flag": both_flags})
    return options.option_for(setting, **details)


def _defaults(setting: Field[Any]) -> str:
    """Return a note of the setting's default under each preset, for its help."""
    if setting.default is None or setting.name == "preset":
        return ""
    fast, ijcai = (
        "from the data" if setting.name in FROM_DATA[preset] else PRESETS[preset].get(setting.name)
        for preset in ("fast", "ijcai")
    )
    by_preset = {"fast": fast, "default" if fast is None else "paper": setting.default}
    by_preset["ijcai"] = ijcai
    shown = [f"{preset}: {value}" for preset, value in by_preset.items() if value is not None]
    return f"  [{'; '.join(shown)}]"


def _default_folder(data: str | list[str], model: str) -> str:
    """Return runs/DATA-MODEL, where DATA is named after its first part."""
    first = data[0] if isinstance(data, list) else data
    path = Path(first).expanduser()
    if path.is_dir():
        name = path.resolve().name
    elif path.exists():
        name = path.name
    else:
        name = first.lower()
    return f"runs/{name.partition('.')[0]}-{model}"


@click.command(cls=_GroupedHelp)
@click.argument("data", nargs=-1, callback=options.one_or_list)
@options.options_of(TrainRequest, ReadOptions)
@options.together(*map(_setting_option, fields(Settings)))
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
        settings = resolve_settings(**{name: choices[name] for name in option_names(Settings)})
        out = _default_folder(data, settings.model)
    run = kbfactor.train(data, out=out, progress=not quiet, **choices)
    if as_json:
        output.print_json({"out": out, **run.summary})
    else:
        output.print_training(run.summary, out)
