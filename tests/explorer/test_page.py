"""The real command, seen through a real browser."""

import os
import signal
from importlib.util import find_spec
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

import tdlab
from tdlab.exact import bellman
from tdlab.explorer.topics import VIEWS, your_problem
from tdlab.views.render.document import number
from tests.explorer.browser import CHROMIUM, control, new_page, nudge, served, show


def median_value(problem, agent, **budget):
    return np.median(tdlab.train(problem, agent, seed=0, **budget).scores())


def first_replayed_estimate():
    result = tdlab.train(
        "cliff-walking", tdlab.Sarsa(alpha=0.5, epsilon=0.1), episodes=99, seed=0, max_steps=1000
    )
    return result.q[0, 36].max()


def distance_after_five_sweeps():
    model, q = tdlab.load("four-by-three", 0.95).fully_observed(), 0
    for _ in range(5):
        q = bellman.optimality_operator(model, q)
    return bellman.distance(q, tdlab.solve(model).q)


def limit_on_tiny():
    return np.sqrt(np.square(tdlab.solve("tiny", 0.35).q - tdlab.solve("tiny").q)[:3].mean())


def hidden(problem, memory, **budget):
    agent = tdlab.Sarsa(alpha=0.02, epsilon=tdlab.Linear(0.2, 0), lam=0.8, memory=memory)
    return median_value(problem, agent, steps=300_000, runs=10, **budget)


def best_on_the_map():
    return tdlab.solve(your_problem.EXAMPLE, 0.2).value


# For each scene: a slider, the key to press, a row of the numbers, a place in that row, and the true number.
MOVES = {
    "One update": ("Reward R", "ArrowRight", "Target", 0, lambda: 2.5 + 0.9 * 3),
    "Sampled or best next action": ("Step size α", "ArrowRight", "New estimate", 0, lambda: -9 - 0.15 * 105),
    "The three targets": ("Exploration ε", "End", "Expected SARSA", 0, lambda: 2 + 0.9 * 1.25),
    "Exploration changes the values": (
        "Exploration ε",
        "ArrowRight",
        "up",
        0,
        lambda: tdlab.solve("cliff-walking", 0.15).q[36, 0],
    ),
    "Risk, routes and curves": (
        "Exploration ε",
        "ArrowLeft",
        "Best possible at ε = 0.05",
        0,
        lambda: tdlab.solve("cliff-walking", 0.05).value,
    ),
    "Replay of one episode": ("Update", "Home", "Estimate", 0, first_replayed_estimate),
    "The Bellman operator": ("Discount γ", "ArrowRight", "Distance from Q*", 0, distance_after_five_sweeps),
    "Constant or decaying α and ε": ("Constant ε", "ArrowRight", "Exact limit at ε = 0.35", 0, limit_on_tiny),
    "Traces": ("Trace decay λ", "End", "At the start", 0, lambda: 0.5 * 0.95**21),
    "Look-alike cells and traces": (
        "Trace decay λ",
        "ArrowLeft",
        "SARSA(0.8)",
        1,
        lambda: -hidden("sutton-maze", 1, max_steps=200),
    ),
    "Memory": ("Trace decay λ", "ArrowLeft", "memory 2", 0, lambda: hidden("four-by-three", 2)),
    "Draw a map": ("Exploration ε", "ArrowRight", "exact best", 1, best_on_the_map),
}


@pytest.fixture(scope="module")
def visit():
    missing = [name for name in ("marimo", "playwright") if not find_spec(name)] + ["Chromium"] * (
        not CHROMIUM
    )
    if missing:
        (pytest.fail if os.environ.get("TDLAB_REQUIRE_BROWSER") else pytest.skip)(f"needs {missing}")
    with served() as (process, address), new_page() as page:
        urls, errors = [], []
        page.context.on("request", lambda request: urls.append(request.url))
        page.on("websocket", lambda socket: urls.append(socket.url.replace("ws:", "http:", 1)))
        page.on("pageerror", errors.append)
        page.goto(address)
        yield SimpleNamespace(process=process, address=address, page=page, urls=urls, errors=errors)


def expect_number(page, label, place, value):
    from playwright.sync_api import expect

    head = page.locator(".tdlab-report tr > :first-child").and_(page.get_by_text(label, exact=True))
    cell = head.locator("xpath=following-sibling::td").nth(place)
    expect(cell).to_have_text(number(value), timeout=60_000)


def test_every_view_shows_the_librarys_number_after_a_control_moves(visit):
    for view, scenes in VIEWS.items():
        for scene in scenes:
            show(visit.page, view, scene)
            visit.page.locator(".katex").wait_for()
            if scene is not your_problem.FILE:
                slider, key, label, place, truth = MOVES[scene.title]
                nudge(visit.page, slider, key)
                expect_number(visit.page, label, place, truth())
    assert visit.errors == []
    assert len(visit.urls) > 10
    assert [url for url in visit.urls if not url.startswith((visit.address, "data:", "blob:"))] == []


def test_a_bad_map_gets_a_message_and_a_good_one_a_command(visit):
    page = visit.page
    show(page, "9 Your problem", your_problem.MAP)
    box = control(page, "Map").get_by_role("textbox")
    box.fill("S.<\n..G")
    box.blur()
    assert "line 1: '<' is not a kind of cell" in page.locator(".tdlab-error").inner_text()
    box.fill("S..\n..G")
    box.blur()
    expect_number(page, "exact best", 0, -3)
    assert page.locator(".tdlab-command pre").inner_text().startswith("tdlab train 'S..\n..G' ")


def test_an_uploaded_file_is_trained_on_and_its_text_stays_text(visit):
    page, name = visit.page, "<b>**x** $a$ ||[y||] `z`.csv"
    show(page, "9 Your problem", your_problem.FILE)
    table = b"state,action,next_state,reward,terminated\n$\\oops$,go,b,0,0\nb,go,b,2,1\n"
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": table})
    assert name in page.locator(".tdlab-error").inner_text()
    control(page, "Discount γ").locator("select").select_option("0.9")
    start = control(page, "A table's start state (optional)").get_by_role("textbox")
    start.fill("$\\oops$")
    start.press("Enter")
    expect_number(page, "exact best", 0, 1.8)
    page.get_by_text("--start=").wait_for()
    assert f"'{name}'" in page.locator(".tdlab-command pre").inner_text()


def test_only_this_machine_with_the_secret_gets_in_and_ctrl_c_leaves_nothing(visit):
    server, address = psutil.Process(visit.process.pid), urlsplit(visit.address)
    listening = [one.laddr for one in server.net_connections() if one.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", address.port)]
    for path in ("/", "/guess/", "/api/status", address.path[:-2] + "/"):
        assert visit.page.request.get(f"http://{address.netloc}{path}").status == 404
    children = server.children(recursive=True)
    visit.process.send_signal(signal.SIGINT)
    _, messages = visit.process.communicate(timeout=30)
    assert visit.process.returncode == 0
    assert messages.endswith("Ctrl-C stops it.\n")
    assert not any(child.is_running() for child in children)
