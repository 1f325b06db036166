"""The real command, seen through a real browser."""

import csv
import io
import json
import os
import signal
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

import tdlab
from tdlab.exact import bellman
from tdlab.explorer.topics import VIEWS, your_problem
from tdlab.views.render.document import number
from tests.explorer.browser import CHROMIUM, chromium, control, follow, row, scrolls_sideways, served, settled

WIDTHS = (390, 760, 1280)
SCENES = [
    (view, at, scene) for view, scenes in enumerate(VIEWS.values(), 1) for at, scene in enumerate(scenes, 1)
]
STOCK = (
    "state,action,next_state,cost\n少ない,注文,多い,3\n少ない,待つ,少ない,4\n多い,待つ,少ない,1\n".encode()
)


def median_value(problem, agent, **budget):
    return np.median(tdlab.train(problem, agent, seed=0, **budget).scores())


def distance_after_five_sweeps():
    model, q = tdlab.load("four-by-three", 0.95).fully_observed(), 0
    for _ in range(5):
        q = bellman.optimality_operator(model, q)
    return bellman.distance(q, tdlab.solve(model).q)


def limit_on_tiny():
    return np.sqrt(np.square(tdlab.solve("tiny", 0.35).q - tdlab.solve("tiny").q)[:3].mean())


def steps_in_the_maze():
    agent = tdlab.Sarsa(alpha=0.02, epsilon=tdlab.Linear(0.2, 0), lam=0.8)
    return -median_value("sutton-maze", agent, steps=300_000, runs=10, max_steps=200)


def value_with_a_bit():
    agent = tdlab.Sarsa(alpha="linear:0.05:0", epsilon="linear:0.3:0", lam=0.8, memory_bits=1)
    return median_value("four-by-three", agent, steps=150_000, runs=9)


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
    "Replay of one episode": ("Update", "Home", "New estimate", 0, lambda: 0.5 * -1),
    "The Bellman operator": ("Discount γ", "ArrowRight", "Distance from Q*", 0, distance_after_five_sweeps),
    "Constant or decaying α and ε": ("Constant ε", "ArrowRight", "Exact limit at ε = 0.35", 0, limit_on_tiny),
    "Traces": ("Trace decay λ", "End", "At the start", 0, lambda: 0.5 * 0.95**21),
    "Look-alike cells and traces": ("Trace decay λ", "ArrowLeft", "SARSA(0.8)", 1, steps_in_the_maze),
    "Memory": ("Trace decay λ", "ArrowLeft", "One bit", 0, value_with_a_bit),
    "Draw a map": ("Exploration ε", "ArrowRight", "exact best", 1, best_on_the_map),
}


@pytest.fixture(scope="module")
def visit():
    """One server and one browser, with a tab for each width."""
    missing = [name for name in ("latex2mathml", "playwright") if not find_spec(name)]
    if missing := missing + ["Chromium"] * (not CHROMIUM):
        (pytest.fail if os.environ.get("TDLAB_REQUIRE_BROWSER") else pytest.skip)(f"needs {missing}")
    with served() as (process, address), chromium() as browser:
        urls, errors = [], []
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        context.set_default_timeout(60_000)
        context.on("request", lambda request: urls.append(request.url))
        context.on("weberror", errors.append)
        pages = {width: context.new_page() for width in WIDTHS}
        yield SimpleNamespace(process=process, address=address, pages=pages)
    assert errors == []
    assert [url for url in urls if not url.startswith((address, "data:", "file:"))] == []


@pytest.fixture
def opened(visit):
    def go(query, width=WIDTHS[-1]):
        page = visit.pages[width]
        if page.viewport_size["width"] != width:
            page.goto("about:blank")  # or the last scene would be drawn again
            page.set_viewport_size({"width": width, "height": 720})
        page.goto(f"{visit.address}?{query}")
        return settled(page)

    return go


every_width = pytest.mark.parametrize("width", WIDTHS)


def upload(page, name, contents):
    with page.expect_response(lambda response: "/answer/" in response.url and ".file=" in response.url):
        control(page, "File").set_input_files({"name": name, "mimeType": "text/csv", "buffer": contents})
    return settled(page)


def stop_of(page, label):
    return control(page, label).get_attribute("aria-valuetext")


@pytest.mark.parametrize(("view", "at", "scene"), SCENES[:-1], ids=[scene.title for *_, scene in SCENES[:-1]])
def test_a_scene_shows_the_librarys_number_in_one_readable_column(opened, view, at, scene):
    page = opened(f"view={view}&scene={at}", WIDTHS[0])
    slider, key, label, place, truth = MOVES[scene.title]
    control(page, slider).press(key)
    assert row(page, label)[place] == number(truth())
    for width in WIDTHS:
        with page.expect_response("**/answer/wide*") if width == WIDTHS[1] else nullcontext():
            page.set_viewport_size({"width": width, "height": 720})
        picture = settled(page).locator("#answer img")
        assert picture.evaluate("image => image.decode().then(() => image.width / image.naturalWidth)") > 0.8
        assert not scrolls_sideways(page)


@every_width
def test_the_highlighted_scene_is_the_one_shown(opened, width):
    for start, view, scene in [
        ("view=5&scene=2", "6 Convergence", "The Bellman operator"),
        ("view=8&scene=2&9.steps=2000", "9 Your problem", "Draw a map"),
    ]:
        page = follow(opened(start, width), view)
        assert page.locator("[aria-current=page]").all_inner_texts() == [view, scene]
        assert page.get_by_alt_text(f"The figure for: {scene}").is_visible()


@every_width
def test_settings_outlast_a_reload_a_new_tab_going_back_and_another_scene(opened, width):
    page = opened("view=5&scene=2", width)
    control(page, "Step size α").press("End")
    page.wait_for_url("**5.alpha=1*")
    changed = row(page, "New estimate")
    assert row(page, "α, γ") == ["1, 1"]
    for again in (page.reload, lambda: page.goto(page.url), lambda: follow(page, "1 One update").go_back()):
        again()
        assert (stop_of(page, "Step size α"), row(page, "New estimate")) == ("1", changed)
    with page.expect_navigation():
        page.get_by_role("link", name="Risk, routes").click()
    assert stop_of(page, "Step size α") == "1"


@every_width
def test_a_map_and_a_file_are_kept_and_the_copied_command_is_this_maps(opened, width):
    page = opened("view=9&9.steps=2000&9.tune_file=false", width)
    page.bring_to_front()
    control(page, "Map").fill("S#.\n..G")
    page.get_by_role("button", name="Copy the command").click()
    page.get_by_text("Copied.").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("tdlab train 'S#.\n..G' ")

    control(page, "Map").fill("S.G\n...")
    upload(follow(page, "Load a file"), "stock.csv", STOCK)
    assert control(follow(page, "7 Traces", "9 Your problem"), "Map").input_value() == "S.G\n..."
    assert row(page, "exact best")[0] == "-2"
    assert [row(follow(page, "Load a file"), "少ない"), row(page, "多い")] == [["注文"], ["待つ"]]
    assert not scrolls_sideways(page)

    files = {}
    for name in ("policy.json", "table.csv", "figure.svg"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        files[download.value.suggested_filename] = Path(download.value.path()).read_text("utf-8")
    for rows in (json.loads(files["policy.json"])["rows"], csv.DictReader(io.StringIO(files["table.csv"]))):
        assert [one["action"] for one in rows] == ["注文", "待つ"]
    assert ">少ない</text>" in files["figure.svg"]


@every_width
def test_the_keyboard_reaches_every_view_and_control_by_its_name(opened, width):
    page = opened("view=1", width)
    labels = [one.label for one in VIEWS["1 One update"][0].controls.values()]
    name = "() => (document.activeElement.labels?.[0] ?? document.activeElement).textContent"
    reached = [page.keyboard.press("Tab") or page.evaluate(name) for _ in (*VIEWS, *labels)]
    assert reached == [*VIEWS, *labels]
    page.get_by_role("slider", name="Reward R").press("ArrowRight")
    assert stop_of(page, "Reward R") == "2.5"
    page.get_by_role("link", name="1 One update").press("ArrowRight")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert row(page, "Target") == ["-114", "-9"]


@every_width
def test_what_is_wrong_is_said_in_a_sentence_and_equal_numbers_look_equal(opened, width):
    page = opened("view=9&9.text=S%23G", width)
    assert page.locator("#answer").inner_text().startswith("The goal cannot be reached")
    assert "inf" not in page.locator("#answer").inner_text()
    control(page, "Map").fill("S.<\n..G")
    assert "line 1: '<' is not a kind of cell" in page.locator("#answer").get_by_role("alert").inner_text()
    page = opened("view=3&3.epsilon=0.3", width)
    assert row(page, "Expected SARSA") == row(page, "SARSA, mean")


def test_settings_left_to_tdlab_are_shown_and_their_sliders_rest(opened):
    page = opened("view=9&9.steps=20000")
    control(page, "Let tdlab choose α, ε, λ").check()
    assert "pilots" in row(page, "Tuned")[0]
    assert "--alpha" not in page.locator("pre").inner_text()
    assert control(page, "Step size α").is_disabled()


def test_the_users_text_stays_text(opened):
    name, state = "<b>**x** $a$ `z`.csv", "<i>$\\oops$"
    table = f"state,action,next_state,reward,terminated\n{state},go,b,0,0\nb,go,b,2,1\n".encode()
    page = upload(opened("view=9&scene=2&9.tune_file=false&9.discount=0.9&9.start=%22><u>"), name, table)
    assert name in page.locator("#answer").get_by_role("alert").inner_text()
    control(page, "Start state (optional)").fill(state)
    assert (row(page, "exact best")[0], row(page, state)) == ("1.8", ["go"])
    page.wait_for_url("**oops*")
    page.reload()
    assert f"'{name}'" in settled(page).locator("pre").inner_text()
    assert page.locator("b, i, u").count() == 0


def test_a_comparisons_page_opens_from_a_file_with_its_answer(visit, tmp_path):
    found = tdlab.compare(
        "cliff-walking", "sarsa", alpha=[0.1, 0.5], epsilon=0.1, episodes=20, runs=3, seed=0
    )
    found.save_report(tmp_path / "sweep.html")
    for width, page in visit.pages.items():
        page.set_viewport_size({"width": width, "height": 720})
        page.goto((tmp_path / "sweep.html").as_uri())
        answer = page.locator(".answer")
        assert answer.inner_text() == found.report(routes=False).answer
        assert answer.bounding_box()["y"] < page.locator("code").bounding_box()["y"] < 720
        assert page.locator("h3").first.inner_text().startswith("Winners")
        assert page.locator("img").evaluate_all("all => all.length && all.every(image => image.naturalWidth)")
        assert not scrolls_sideways(page)


def test_only_this_machine_with_the_secret_gets_in_and_after_ctrl_c_the_page_says_so(visit, opened):
    server, address = psutil.Process(visit.process.pid), urlsplit(visit.address)
    listening = [one.laddr for one in server.net_connections() if one.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", address.port)]
    pages = [opened("view=1", width) for width in WIDTHS]
    for path in ("/", "/guess/", "/page.js", address.path[:-2] + "/"):
        assert pages[0].request.get(f"http://{address.netloc}{path}").status == 404
    assert not server.children()
    visit.process.send_signal(signal.SIGINT)
    _, messages = visit.process.communicate(timeout=30)
    assert visit.process.returncode == 0
    assert messages.endswith("Ctrl-C stops it.\n")
    for page in pages:
        control(page, "Reward R").press("ArrowRight")
        assert "The server has stopped" in settled(page).get_by_role("alert").inner_text()
        assert page.locator("#answer").inner_text() == ""
