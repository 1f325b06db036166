"""Draw the whole gallery into the current folder: python examples/gallery [NAME ...]"""

import runpy
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent

for script in [HERE / f"{name}.py" for name in sys.argv[1:]] or sorted(HERE.glob("[a-z]*.py")):
    began, used = time.perf_counter(), time.process_time()
    runpy.run_path(str(script))
    plt.close("all")
    print(
        f"{script.stem}: {time.perf_counter() - began:.0f} s, {time.process_time() - used:.0f} s of CPU",
        flush=True,
    )
