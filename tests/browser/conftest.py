"""Opens reports in a real Chromium. `make test-browser` installs what that needs."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.kit import reports


def pytest_addoption(parser):
    parser.addoption("--m3", type=Path, help="ByteDance's M3.json, to test its report too")
    parser.addoption("--shots", type=Path, help="A folder to keep screenshots in")


def pytest_generate_tests(metafunc):
    if "cluster" in metafunc.fixturenames:
        m3 = ["m3"] if metafunc.config.option.m3 else []
        metafunc.parametrize("cluster", ["demo", "nodes-5000", *m3])


def pytest_terminal_summary(terminalreporter, config):
    if not config.option.m3:
        terminalreporter.write_line("M3 was not tested. To add it: make test-browser M3=M3.json")


@pytest.fixture(scope="session")
def written(tmp_path_factory, pytestconfig):
    """The report of a cluster by its name, made once."""
    makers = {
        "demo": reports.demo,
        "hot": reports.hot,
        "nodes-5000": reports.five_thousand_nodes,
        "m3": lambda: reports.m3(pytestconfig.option.m3),
    }
    made = {}

    def written(name):
        if name not in made:
            made[name] = reports.write(tmp_path_factory.mktemp(name), makers[name]())
        return made[name]

    return written


@pytest.fixture(scope="session")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM") or "chromium")
    assert program, "Install chromium, or set CHROMIUM to the path of a Chromium or Chrome."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def problems():
    """Every error, warning and request of a test's pages. It must end empty."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def visit(browser, problems):
    pages = []

    def visit(report, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        pages.append(page)
        address = report.path.as_uri()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
