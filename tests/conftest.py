import pytest


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow repeats")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: a slow repeat of what another test covers")
    config.addinivalue_line("markers", "fault(number): one that users of other AD tools report")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("needs --thorough")
