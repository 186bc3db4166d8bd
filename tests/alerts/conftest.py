import pytest

from tests.webhook import Webhook


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Webhook() as server:
        yield server
