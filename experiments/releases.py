"""`make releases`: new terms and doubts, judged by a later release of the same vocabulary."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import networkx as nx
import numpy as np
import pandas as pd
from pages import table
from records import Report, chosen_parts, data_folder, reported

import kbfactor
