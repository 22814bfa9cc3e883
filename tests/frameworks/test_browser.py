"""The viewer in Chromium."""

import contextlib
import shutil
import subprocess
import sys

import fashion_mnist
import numpy as np
import pytest
import support
from playwright.sync_api import expect, sync_playwright

import recordfmt as rf

CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
# So that Chromium makes no connection of its own.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def serving(path):
    command = [sys.executable, "-m", "recordfmt", "view", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    assert executable, "put Chromium on PATH, or run tools/test --all"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails its test if the page breaks its own Content-Security-Policy, as anything from outside would."""
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page, messages = context.new_page(), []
        page.on("console", lambda message: messages.append(message.text))
        yield page
    assert not [message for message in messages if "Content Security Policy" in message]


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / "fashion"
    images, labels = fashion_mnist.load(split="t10k")
    with rf.Writer(path, {"image": "uint8[28,28]", "label": "int64"}, metadata={"classes": CLASSES}) as writer:
        writer.write_batch({"image": images, "label": labels})
    with serving(path) as url:
        yield url, labels


def test_click_page_open_reload_and_go_back(page, fashion):
    url, labels = fashion
    page.goto(url)
    assert page.locator(".card img").evaluate_all("all => all.map(one => one.naturalWidth)") == [28] * 48
    expect(page.locator(".card img").first).to_have_css("image-rendering", "pixelated")
    for name in ("Bag", "Dress"):  # the second takes the place of the first
        page.locator(".bar", has_text=name).click()
        expect(page.locator(".card", has_text=name)).to_have_count(48)
    expect(page.locator("#matches")).to_have_text("1,000 rows")
    row = np.flatnonzero(labels == 3)[48]
    page.get_by_role("link", name="Next").first.click()
    page.locator(f"#row-{row}").click()
    expect(page.locator("main h2")).to_have_text(f"Row {row}")
    page.reload()
    expect(page.locator(".detail")).to_contain_text("Dress")
    page.go_back()
    expect(page.locator(".card").first).to_have_id(f"row-{row}")
    page.locator(".chip").click()
    expect(page.locator("#matches")).to_have_text("10,000 rows")


def test_a_typed_filter_and_its_mistakes(page, fashion):
    page.goto(fashion[0])
    page.get_by_label("WHERE").fill("lable < 2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did you mean 'label'")
    page.get_by_label("WHERE").fill("label < 2")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#matches")).to_have_text("2,000 rows")


def test_phone_width_and_dark(page, fashion):
    page.set_viewport_size({"width": 360, "height": 700})
    backgrounds = set()
    for scheme, target in (("light", "?and=label = 3"), ("dark", "?record=7")):
        page.emulate_media(color_scheme=scheme)
        page.goto(fashion[0] + target)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_markup_stays_text_and_damage_shows(page, path):
    markup = """'"><marquee>x</marquee>"""
    records = [{markup: markup + "!" * (n % 2), "label": n % 2, "blob": b"blob-%d" % n} for n in range(4)]
    rf.write(path, records, index=[markup, "label"], metadata={"classes": [markup, "b"]})
    support.flip(support.shards(path)[0], b"blob-1")
    with serving(path) as url:
        page.goto(url)
        expect(page.locator(".record")).to_have_count(4)
        expect(page.locator(".damaged")).to_have_id("row-1")
        page.locator(".bar", has_text=f"{markup}!").click()
        expect(page.locator("#matches")).to_have_text("2 rows")
        expect(page.locator("marquee")).to_have_count(0)
        page.locator("#row-1").click()
        expect(page.get_by_role("alert")).to_contain_text("field 'blob' fails its checksum")
        expect(page.locator(".detail")).to_contain_text(f"{markup}!")
        expect(page.locator("marquee")).to_have_count(0)


def test_a_large_dataset_shows_its_rows_before_its_histograms(page, path):
    with rf.Writer(path, {"id": "int32"}) as writer:
        writer.write_batch({"id": np.arange(120_000)})
    with serving(path) as url:
        page.goto(url)
        page.frame_locator("iframe").get_by_label("115000 to 119999").click()
        expect(page.locator("#matches")).to_have_text("5,000 rows")
        expect(page.locator(".ranges a")).to_have_count(24)
