import pytest

from tdlab.auditor.harness import choose_driver


@pytest.fixture
def first_look(monkeypatch):
    """Skips the further runs for ties, masks and evaluation, where a test is about the updates alone."""
    monkeypatch.setattr(choose_driver, "take_second_look", lambda *_: None)
