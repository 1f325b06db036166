"""A small notebook runs in a real kernel, with problems and code that exist only in its cells."""

import sys

import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

CELLS = {
    "train": """
import tdlab
cliff, agent = tdlab.load("cliff-walking"), tdlab.Sarsa(alpha=0.5, epsilon=0.1)
result = tdlab.train(cliff, agent, episodes=100, runs=4, seed=0, progress=False)
result
""",
    "panel": "tdlab.plot.learning_curves(result)",
    "figure": "result.plot()",
    "named figure": "figure = tdlab.solve(cliff).plot()",
    "interrupt": """
import os, signal

def interrupt_at_the_first_bar(message):
    if "<progress" in str(message["content"]):
        os.kill(os.getpid(), signal.SIGINT)
    return message

get_ipython().display_pub.register_hook(interrupt_at_the_first_bar)
tdlab.train(cliff, agent, steps=10**11, seed=0)
""",
    "kept": """
import sys
bool(sys.last_value.result.steps.all()), sys.last_value.result.finished
""",
    "audit": """
import numpy as np

def learn(env, alpha=0.5, gamma=0.9):
    q = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(300):
        state, done = env.reset()[0], False
        while not done:
            action = env.action_space.sample()
            after, reward, terminated, truncated, _ = env.step(action)
            target = reward + gamma * q[after].max() * (not terminated)
            q[state, action] += alpha * (target - q[state, action])
            state, done = after, terminated or truncated

tdlab.audit(learn)
""",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    notebook = new_notebook(cells=[new_code_cell(code) for code in CELLS.values()])
    kernel = AsyncKernelManager()
    kernel.kernel_spec.argv[0] = sys.executable
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND")
        patch.setenv("IPYTHONDIR", str(folder))
        client = NotebookClient(notebook, kernel, timeout=300, allow_errors=True)
        client.execute(cwd=folder, cleanup_kc=True)
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


def shown(cell, kind):
    return [output.data[kind] for output in cell if kind in output.get("data", {})]


def test_a_result_shows_its_report(outputs):
    (page,) = shown(outputs["train"], "text/html")
    assert "<h2>SARSA on cliff-walking</h2>" in page
    assert '<pre style="font-family:monospace' in page  # Jupyter's own style would put the route askew


@pytest.mark.parametrize("cell", ["panel", "figure", "named figure"])
def test_a_plot_is_shown_once(outputs, cell):
    assert len(shown(outputs[cell], "image/png")) == 1


def test_an_interruption_keeps_the_work(outputs):
    assert outputs["interrupt"][-1].ename == "Interrupted"
    assert shown(outputs["kept"], "text/plain") == ["(True, False)"]


def test_a_progress_bar_leaves_nothing_behind(outputs):
    """The cell was interrupted by its bar's appearing."""
    assert [output.get("data") for output in outputs["interrupt"][:-1]] == [{"text/plain": ""}]


def test_a_function_from_a_cell_is_audited(outputs):
    assert "\nerror greedy-target: " in shown(outputs["audit"], "text/plain")[0]
