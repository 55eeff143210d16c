"""A request class gives the same options to Python, to the command line and to HTTP."""

import inspect
from dataclasses import fields

import pytest
from fastapi import FastAPI

import kbfactor
from kbfactor.cli import main
from kbfactor.curation.requests import FIND_REQUESTS
from kbfactor.inference.requests import PredictRequest, ScoreRequest
from kbfactor.server.requests import exposed
from kbfactor.server.routes import router

REQUESTS = {"predict": PredictRequest, "score": ScoreRequest}
REQUESTS |= {request.command: request for request in FIND_REQUESTS}
# The only text that a route takes: labels, which are looked up and never opened.
LABELS = {"head", "relation", "tail", "entity"}


@pytest.fixture(scope="module")
def openapi():
    app = FastAPI()
    app.include_router(router)
    return app.openapi()


def parameters(openapi, command):
    """Return the schema of each query parameter of a route or, if it has no GET, of its body."""
    route = openapi["paths"][f"/api/{command}"]
    if "get" in route:
        return {found["name"]: found["schema"] for found in route["get"]["parameters"]}
    return body(openapi, command)


def body(openapi, command):
    content = openapi["paths"][f"/api/{command}"]["post"]["requestBody"]["content"]
    name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
    return openapi["components"]["schemas"][name]["properties"]


def takes_text(schema):
    return any(option.get("type") == "string" for option in schema.get("anyOf", [schema]))


@pytest.mark.parametrize("command", REQUESTS)
def test_no_route_takes_text_that_could_name_a_file(openapi, command):
    schemas = [*parameters(openapi, command).items()]
    if "post" in openapi["paths"][f"/api/{command}"]:
        schemas += body(openapi, command).items()
    assert schemas
    assert {name for name, schema in schemas if takes_text(schema)} <= LABELS
    assert not {"out", "overwrite", "exclude", "ray"} & dict(schemas).keys()


@pytest.mark.parametrize("command", REQUESTS)
def test_the_keywords_the_options_and_the_parameters_agree(openapi, command):
    request = REQUESTS[command]
    keywords = inspect.signature(getattr(kbfactor.Run, command)).parameters
    options = main.commands[command].make_context(command, [], resilient_parsing=True).params
    route = parameters(openapi, command)
    assert keywords.keys() - {"self"} == {field.name for field in fields(request)}
    assert keywords.keys() - options.keys() <= {"self", "progress", "triples"}
    assert exposed(request).model_fields.keys() <= route.keys() <= keywords.keys()
    for name in keywords.keys() & options.keys():
        assert options[name] == keywords[name].default, name
    for name in route.keys() & options.keys():
        assert (route[name].get("default") or None) == (options[name] or None), name


def test_a_missing_share_is_refused_before_it_rounds_to_nothing(cli):
    refused = cli("discover", "geo", "--missing-share", "5e-324")
    assert refused.exit_code == 2 and "at least 1e-06" in refused.stderr
