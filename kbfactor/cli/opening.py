"""Opening the run that a command names."""

from typing import TYPE_CHECKING

from kbfactor.cli.options import import_plugins

if TYPE_CHECKING:
    from kbfactor.run import Run


def opened(run: str, names: str | None, plugins: tuple[str, ...]) -> "Run":
    from kbfactor.run import open_run

    import_plugins(plugins)
    return open_run(run, names)
