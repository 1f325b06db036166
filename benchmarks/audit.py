"""How long an audit takes, its child process included, and a class of them."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path

from benchmarks.harness import Figure, Yardstick, seconds
from tdlab.auditor import audit, audit_folder
from tests.auditor.corpus import RECIPES, SHAPES, write


def measure(yardstick: Yardstick) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for name, shape, recipe, episodes in [
            ("a function", "function", "sarsa", 150),
            ("a notebook with traces", "notebook", "traces", 150),
            ("a script with its own environment", "inline_function", "sarsa", 150),
            ("a script of a million episodes", "script", "sarsa", 10**6),
        ]:
            path = write(folder, shape, recipe)
            path.write_text(path.read_text().replace("range(150)", f"range({episodes})"))
            taken = seconds(partial(audit, path), repeats=2)
            yield Figure(f"auditing {name}, against a second", taken, f"{taken:.2f} s", at_most=5)
    with tempfile.TemporaryDirectory() as folder:
        for student, (recipe, shape) in enumerate(islice(product(RECIPES, SHAPES), 100)):
            (own := Path(folder, str(student))).mkdir()
            write(own, shape, recipe)
        began = time.perf_counter()
        audit_folder(folder)
        taken = time.perf_counter() - began
        yield Figure("auditing 100 submissions, against a second", taken, f"{taken:.0f} s", at_most=120)
