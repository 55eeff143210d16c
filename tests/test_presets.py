"""From the options that a user gives to a preset and a model."""

import pytest

from kbfactor import InputError
from kbfactor.core.presets import resolve_settings


@pytest.mark.parametrize(
    "given",
    [
        {"margin": 2},
        {"margin": 1},
        {"loss": "mm"},
        {"oov": "trained"},
        {"unit_norm": True},
        {"fresh_negatives": False},
        {"l2": 0.1, "model": "complex"},
        {"joint": "as", "model": "distmult+e"},
    ],
)
def test_an_option_of_the_papers_recipe_asks_for_its_preset(given):
    with pytest.raises(InputError, match="Add --preset paper"):
        resolve_settings(**given)
    assert given.items() <= vars(resolve_settings(preset="paper", **given)).items()


@pytest.mark.parametrize("given", [{"loss": "ll"}, {"unit_norm": False}, {"oov": "average"}])
def test_an_option_that_fast_honours_keeps_the_default_model(given):
    settings = resolve_settings(**given)
    assert (settings.preset, settings.model) == ("fast", "complex+paths")


@pytest.mark.parametrize("model", ["f", "distmult+f"])
def test_a_model_that_only_paper_trains_needs_no_preset(model):
    settings = resolve_settings(model=model, loss="mm")
    assert (settings.preset, settings.model) == ("paper", model)
