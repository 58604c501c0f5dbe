"""The HTML report in a real browser."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import bayestwin as bt
from tests.prepared import awkward, prepare


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def report(browser, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    awkward().to_html(path)
    return path


def opened(browser, path, width):
    """Load a page, and return it with every error, dialog and request for another file."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for kind in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(kind, lambda event: events.append(event))
    own = (path.as_uri(), "data:")
    page.on("request", lambda request: request.url.startswith(own) or events.append(request.url))
    page.goto(path.as_uri())
    return page, events


def every_image_shows(page):
    return page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_is_whole_quiet_and_fits(browser, report, width):
    page, events = opened(browser, report, width)
    assert "Verdict: pass" in page.locator("#verdict").inner_text()
    assert page.locator("img").count() == page.locator("figure").count() == 17
    assert page.locator("#evidence .check").first.is_hidden()
    page.click("summary")
    assert page.locator("#evidence .check").first.is_visible()
    assert every_image_shows(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for link in page.locator("a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    labels = page.locator("table").nth(1).locator("tbody th").all_text_contents()
    assert labels == list(awkward().table.index)
    assert page.locator("script, b").count() == 0
    assert events == []


def test_without_a_font_the_browser_draws_the_labels(browser, tmp_path):
    name = "\U0010fffd <b>"  # a private character, which no font has
    rows = pd.Series([4.1, 5.3, 4.8, 6.0, 5.5, 5.1], name=name)
    prepare(bt.BayesianGaussian().fit(rows), rows).to_html(tmp_path / "r.html", figures="brief")
    page, events = opened(browser, tmp_path / "r.html", 1280)
    assert "Noto Sans CJK" in page.inner_text("main")
    assert every_image_shows(page)
    assert events == []
    page.goto(page.locator("img[src^='data:image/svg']").get_attribute("src"))
    assert name in page.locator("text").all_text_contents()


def test_the_notebook_display_styles_only_itself(browser):
    page = browser.new_page()
    page.set_content(f"<h3 id=outside>Cell</h3>{awkward()._repr_html_()}")
    size = "id => getComputedStyle(document.querySelector(id)).fontSize"
    assert page.evaluate(size, "#outside") == "18.72px" != page.evaluate(size, ".bayestwin h3")
    assert page.locator("img, b").count() == 0
