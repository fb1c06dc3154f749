"""Recordings that come in pieces: the chunks of `partial_fit`, and the partitions of a Dask collection."""

from skhocc._streaming.rows import Rows
from skhocc._streaming.source import Source
from skhocc._streaming.tally import Tally

__all__ = ["Rows", "Source", "Tally"]
