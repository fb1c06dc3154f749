"""Input for every estimator: rows, their times, and the breaks between them."""

from skhocc._runs.checks import check_nodes
from skhocc._runs.read import read_runs
from skhocc._runs.runs import Runs
from skhocc._runs.table import Table, column_positions, read_table
from skhocc._runs.window import Window

__all__ = ["Runs", "Table", "Window", "check_nodes", "column_positions", "read_runs", "read_table"]
