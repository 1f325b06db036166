import sys

import pytest

from tdlab.cli import run
from tdlab.explorer import server


def test_a_missing_extra_gets_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "starlette", None)
    assert run(["explore"]) == 2
    assert 'pip install ".[explore]"' in capsys.readouterr().err


def test_a_busy_port_is_refused_before_any_work(capsys):
    pytest.importorskip("latex2mathml")
    with server.listen(None) as taken:
        port = taken.getsockname()[1]
        assert run(["explore", "--port", str(port)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"port {port} cannot be used" in line


@pytest.mark.parametrize("port", [0, -1, 70_000])
def test_an_impossible_port_is_refused(port):
    with pytest.raises(server.InputError, match="--port is"):
        server.listen(port)
