"""The manual's examples run and give the numbers in their comments, and its links lead somewhere.

A comment after an expression or a `print`, on its line or alone on the next, says what it shows. Each number
before the comment's first colon must be among those shown, in order, to the digits given (or, after "about",
within 5%).
"""

import ast
import io
import re
import shlex
import tokenize
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import tdlab
from tdlab.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


def numbers(text):
    return NUMBER.findall(text.replace("−", "-"))


def agrees(claim, shown):
    def close(said, found):
        digits, _, exponent = said.partition("e")
        rounding = 0.5001 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
        return float(found) == pytest.approx(float(said), abs=rounding, rel=0.05 * ("about" in claim))

    remaining = iter(numbers(shown))
    return all(any(close(said, found) for found in remaining) for said in numbers(claim))


def run_python(code, script, names):
    """Gives the comments that do not hold."""
    script.write_text(code, "utf-8")  # some features read their caller's source
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}
    wrong = []
    for statement in ast.parse(code).body:
        here, below = comments.get(statement.end_lineno), comments.get(statement.end_lineno + 1)
        comment = here or (below if below and below.start[1] == 0 else None)
        claim = comment.string.partition(": ")[0] if comment else ""
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), script, "exec"), names)
            if re.match(r"# (about )?[-−(\[]*\d", claim):
                wrong.append(f"{claim} follows a statement that shows nothing")
            continue
        with redirect_stdout(io.StringIO()) as shown:
            value = eval(compile(ast.Expression(statement.value), script, "eval"), names)
            if numbers(claim) and value is not None:
                print(value)
        if not agrees(claim, shown.getvalue()):
            wrong.append(f"{ast.unparse(statement)}  {claim}, but it shows {shown.getvalue()[:300]}")
    return wrong


@pytest.mark.parametrize(
    ("code", "holds"),
    [
        ("2 / 3  # 0.67: after 5 steps", True),
        ("2 / 3  # 0.66", False),
        ("-27.9  # about −27", True),
        ("27  # -27", False),
        ("print('from', 1.24, 'to', 3)\n# from 1.2 to 3", True),
        ("print('from', 1.24, 'to', 3)\n# from 3 to 1.2", False),
        ("x = 1  # 1", False),
    ],
)
def test_a_wrong_number_in_a_comment_is_found(code, holds, tmp_path):
    assert (run_python(code, tmp_path / "example.py", {}) == []) == holds


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    names, wrong = {"__name__": "manual"}, []
    for number, (language, code) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        if language == "python":
            wrong += run_python(code, tmp_path / f"example_{number}.py", names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("tdlab "):
                expected = re.search(r"# exit status (\d)", line)
                assert run(shlex.split(line, comments=True)[1:]) == (int(expected[1]) if expected else 0), (
                    line
                )
    plt.close("all")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    def leads_somewhere(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    assert [link for link in links if not leads_somewhere(*link)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in tdlab.__all__ if f"`{name}`" not in reference] == []
