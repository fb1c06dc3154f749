"""The functions that a drift or a noise is expanded in: what they are, and their values."""

from skhocc._terms.design import Design
from skhocc._terms.program import Op, Program
from skhocc._terms.table import SHARED, Factor, Foreign, Term, Terms, check_term_count

__all__ = ["SHARED", "Design", "Factor", "Foreign", "Op", "Program", "Term", "Terms", "check_term_count"]
