"""What differs on Windows, with that system's answers mocked."""

import builtins
import errno
import os
from pathlib import Path

import pytest
import shellingham

import tdlab
from tdlab.cli import run
from tdlab.support import files, shell_quoting
from tdlab.support.shell_quoting import command_line


def use_shell(monkeypatch, name):
    def detect():
        if name is None:
            raise shellingham.ShellDetectionFailure
        return name, f"{name}.exe"

    monkeypatch.setattr(shell_quoting, "_WINDOWS", True)
    monkeypatch.setattr(shellingham, "detect_shell", detect)


@pytest.mark.parametrize(
    ("word", "cmd", "powershell"),
    [
        ("-o", "-o", "-o"),
        (r"C:\runs\café.tdlab", r"C:\runs\café.tdlab", r"C:\runs\café.tdlab"),
        ("", '""', "''"),
        ("0.1,0.5", '"0.1,0.5"', "'0.1,0.5'"),
        ("1/n^0.8", '"1/n^0.8"', "'1/n^0.8'"),
        ("-2:2", "-2:2", "'-2:2'"),
        ("R&D's $plan.csv", '"R&D\'s $plan.csv"', "'R&D''s $plan.csv'"),
        ("the shop’s", '"the shop’s"', "'the shop’’s'"),
        ("my runs\\", '"my runs\\\\"', "'my runs\\'"),
        ("%TEMP% (2)", '^"^%TEMP^% ^(2^)^"', "'%TEMP% (2)'"),
        ('a"&b', '^"a\\^"^&b^"', "'a\"&b'"),
    ],
)
def test_a_word_is_quoted_for_the_shell_in_use(monkeypatch, word, cmd, powershell):
    for shell, quoted in (("cmd", cmd), (None, cmd), ("powershell", powershell), ("pwsh", powershell)):
        use_shell(monkeypatch, shell)
        assert command_line("tdlab", word) == f"tdlab {quoted}"


def test_git_bash_gets_posix_quotes(monkeypatch):
    use_shell(monkeypatch, "bash")
    assert command_line(r"runs\a.tdlab") == r"'runs\a.tdlab'"


def test_a_printed_command_is_quoted(tmp_path, monkeypatch, capsys):
    use_shell(monkeypatch, "cmd")
    monkeypatch.chdir(tmp_path)
    tdlab.solve("tiny").policy.save("my policy.tdlab")
    assert run(["show", "my policy.tdlab", "--plot", "policy.png"]) == 2
    assert 'tdlab evaluate PROBLEM "my policy.tdlab" --plot' in capsys.readouterr().err


def lock(monkeypatch, path):
    """As Excel does: the file is there, but cannot be opened or replaced."""

    def guard(function, position):
        def guarded(*arguments, **options):
            if str(arguments[position]) == str(path):
                raise PermissionError(errno.EACCES, "Permission denied", arguments[0], None, path)
            return function(*arguments, **options)

        return guarded

    monkeypatch.setattr(files, "_WINDOWS", True)
    monkeypatch.setattr(builtins, "open", guard(open, 0))
    monkeypatch.setattr(Path, "open", guard(Path.open, 0))
    monkeypatch.setattr(Path, "replace", guard(Path.replace, 1))


@pytest.mark.parametrize("name", ["stock.csv", "stock.xlsx"])
def test_reading_a_file_that_is_open_in_excel(tmp_path, monkeypatch, name):
    (path := tmp_path / name).write_text("state,action,next_state,reward\n0,0,0,1\n")
    lock(monkeypatch, path)
    with pytest.raises(tdlab.InputError, match=f"{name} cannot be read: it seems to be open in Excel"):
        tdlab.load(path, gamma=0.9)
    monkeypatch.setattr(files, "_WINDOWS", False)
    with pytest.raises(tdlab.InputError, match="cannot be read: Permission denied"):
        tdlab.load(path, gamma=0.9)


def test_an_output_that_is_open_in_excel_is_refused_before_the_work(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "sweep.csv").write_text("earlier")
    lock(monkeypatch, path)
    monkeypatch.setattr("tdlab.api.compare", None)
    assert run(["compare", "tiny", "--csv", str(path), "--overwrite"]) == 2
    assert "cannot be replaced: it seems to be open in Excel" in capsys.readouterr().err


def test_a_file_that_is_opened_in_excel_during_the_writing_is_kept(tmp_path, monkeypatch):
    (path := tmp_path / "policy.csv").write_text("earlier")
    with (
        monkeypatch.context() as windows,
        pytest.raises(tdlab.InputError, match="open in Excel"),
        files.write_atomically(path, overwrite=True),
    ):
        lock(windows, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_read_only_file_is_not_blamed_on_excel(tmp_path, monkeypatch):
    (path := tmp_path / "policy.csv").write_text("earlier")
    lock(monkeypatch, path)
    monkeypatch.setattr(os, "access", lambda asked, _: asked != path)
    with pytest.raises(tdlab.InputError, match="Permission denied"):
        files.check_writable(path, overwrite=True)
