"""The first bytes of formats that a file's ending may hide, and what to do with each."""

import re
from typing import NamedTuple


class Signature(NamedTuple):
    name: str
    start: bytes  # a regular expression, for what follows any blank lines and comments
    ending: str = ""  # under which kbfactor reads it
    remedy: str = ""  # if it does not


_TO_RDF = "Save it as RDF/XML, Turtle or OBO, in Protégé or with `robot convert`."
_TO_GRAPHML = "Export it as GraphML."
_XML = rb"(<\?xml[^>]*>\s*)?(<!(--.*?--|DOCTYPE[^\[>]*(\[.*?\]\s*)?)>\s*)*+<(\w+:)?"

SIGNATURES = (
    Signature("a SQLite database", rb"SQLite format 3\0", remedy="Export its edges as CSV."),
    Signature("a DuckDB database", rb".{8}DUCK[\0-\x08@-D]\0", remedy="Export its edges as CSV."),
    Signature("OWL's functional syntax", rb"Prefix\s*\(\s*\w*:\s*=|Ontology\(", remedy=_TO_RDF),
    Signature("OWL's Manchester syntax", rb"(Prefix: +[\w-]*:|Ontology:)\s+<", remedy=_TO_RDF),
    Signature("OWL/XML", _XML + rb"Ontology\b", remedy=_TO_RDF),
    Signature("XGMML", _XML + rb"graph\b[^>]*XGMML", remedy=_TO_GRAPHML),
    Signature("GML", rb'(Creator\s+".*?"\s*)?(Version\s+\S+\s*)?graph\s*\[', remedy=_TO_GRAPHML),
    Signature("Graphviz's DOT", rb"(strict\s+)?(di)?graph\s+(\S+\s*)?\{\s", remedy=_TO_GRAPHML),
    Signature("Pajek's format", rb"(?i:\*vertices\s+\d|\*network\s)", remedy=_TO_GRAPHML),
    Signature("Cytoscape's CX", rb'\[\s*\{\s*"(numberVerif|CXVersion)', remedy=_TO_GRAPHML),
    Signature("Gephi's GDF", rb"nodedef>", remedy=_TO_GRAPHML),
    Signature("a web page", rb"(?i:<!doctype html|<html\b)", remedy="Download the raw file."),
    Signature("a PDF document", rb"%PDF-\d\.\d", remedy="Export the data itself as CSV."),
    Signature("an old Excel workbook", rb"\xd0\xcf\x11\xe0\xa1\xb1", remedy="Save it as xlsx."),
    Signature("an HDF5, HDT, Arrow or NumPy file", rb"\x89HDF|\$HDT|ARROW1\0|\x93NUMPY"),
    Signature("a Python pickle", rb"\x80[\x02-\x05]"),
    Signature("a zip archive or a workbook", rb"PK\x03\x04", ".zip or .xlsx"),
    Signature("compressed with gzip", rb"\x1f\x8b\x08", ".gz"),
    Signature("Parquet", rb"PAR1\x15", ".parquet"),
    Signature("OBO", rb"format-version:|\[(Term|Typedef)\]\s*[\r\n]", ".obo"),
    Signature("Turtle", rb"@prefix\s|@base\s|(?i:PREFIX\s+[\w.-]*:\s*<|BASE\s*<\w+:)", ".ttl"),
    Signature("RDF/XML", _XML + rb"RDF\b", ".rdf"),
    Signature("GraphML", _XML + rb"graphml\b", ".graphml"),
    Signature("GEXF", _XML + rb"gexf\b", ".gexf"),
    Signature("SPARQL's XML", _XML + rb"sparql\b", ".srx"),
    Signature("XML", rb"<\?xml\s", remedy="Export it as CSV, GraphML or RDF."),
    Signature("JSON-LD", rb'(\[\s*)?\{\s*"@(context|id|graph)"', ".jsonld"),
    Signature("JSON", rb'(\[\s*)?\{\s*"[^"]*"\s*:|\{"', ".json"),
)
_PREAMBLE = rb"(\xef\xbb\xbf)?(\s++|[#!][^\r\n]*+)*+"


def signature_of(start: bytes) -> Signature | None:
    """Return the format that a file's first bytes show, if any."""
    preamble = re.match(_PREAMBLE, start)
    assert preamble  # it matches no bytes too
    rest = start[preamble.end() :]
    return next((each for each in SIGNATURES if re.match(each.start, rest, re.DOTALL)), None)


def advice(signature: Signature) -> str:
    """Return the end of a sentence about a file, which says what it is and what to do."""
    if signature.ending:
        return f"is {signature.name}, by its first bytes. End its name in {signature.ending}."
    remedy = signature.remedy or "Save the facts as CSV."
    return f"is {signature.name}, which kbfactor does not read. {remedy}"
