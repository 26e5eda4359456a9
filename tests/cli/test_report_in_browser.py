"""The report in headless Chromium, used as a reader would. It opens only the files that it wrote."""

import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_digits

import fastdc

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
MARKUP = '</script><img src=x onerror="document.title=1"><!--'
FORMULAS = ["=1+1", " @SUM(A1)", "-2+3", '+a "quoted",\nline']
TOPICS = {
    200: "refund money charged twice invoice payment bank statement",
    120: "password login locked account reset email code phone",
    80: "parcel delivery courier late tracking address box depot",
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test if the page meets an error or asks for any other file."""
    troubles = []

    def visit(path, **options):
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("#names button:visible").first).to_be_visible()
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert troubles == []


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("tickets") / "r.html"
    texts = [" ".join(random.choice(words.split(), 6)) for size, words in TOPICS.items() for _ in range(size)]
    texts[0] += f" Café {MARKUP}"
    batch = random.choice(["web", "<b>mail</b>"], 400)
    model = fastdc.MDEC(3, encoder="tfidf", random_state=0).fit(texts, batch=batch)
    model = model.rename({int(model.labels_[-1]): MARKUP})
    info = {
        "id": [f"T{row:03}" for row in range(400)],
        "=note": [*FORMULAS, "-5"] * 80,
        "x": np.arange(400) / 4,
    }
    fastdc.plot.report(model, texts, path, title=MARKUP, row_info=info)
    return path, model, texts


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    X, path = load_digits().data, tmp_path_factory.mktemp("digits") / "r.html"
    model = fastdc.MDEC(random_state=0).fit(X)
    fastdc.plot.report(model, X, path)
    return path, model


def painted(page):
    """The canvas once it has been drawn."""
    return page.evaluate("""async () => {
        await new Promise(requestAnimationFrame);
        return document.querySelector("canvas").toDataURL();
    }""")


def name_places(page):
    painted(page)
    boxes = [name.bounding_box() for name in page.locator("#names button:visible").all()]
    return np.array([[box["x"] + box["width"] / 2, box["y"] + box["height"] + 4] for box in boxes])


def test_clusters_are_listed_by_size_and_text_stays_text(visit, tickets):
    path, model, texts = tickets
    page = visit(path)
    names = [model.cluster_names_[model.labels_[row]] for row in (0, 200, 399)]
    expect(page.locator(".lines .name")).to_have_text(names)
    expect(page.locator(".lines button > :nth-child(3)")).to_have_text(["50%", "30%", "20%"])
    assert sorted(page.locator("#names button:visible").all_text_contents()) == sorted(names)
    expect(page.locator("#cards .card").first).to_contain_text(
        texts[model.typical_rows_[model.labels_[0]][0]]
    )
    page.locator("#names button", has_text=MARKUP).click()
    expect(page.locator("#side h3")).to_have_text(MARKUP)
    assert page.title() == f"{MARKUP} · fastdc report"
    assert page.locator("img").count() == 0
    page.keyboard.press("Escape")
    expect(page.locator(".lines button")).to_have_count(3)


def test_search_finds_rows_and_a_dot_tells_its_text(visit, tickets):
    path, _, texts = tickets
    page = visit(path)
    whole = painted(page)
    page.fill("#search", "Courier")
    n_found = sum("courier" in text for text in texts)
    expect(page.get_by_role("status")).to_have_text(f"{n_found} rows on the map and 1 cluster match.")
    assert painted(page) != whole
    page.fill("#search", "(no such")
    expect(page.locator("#cards .card")).to_have_count(0)
    page.fill("#search", "cafe </script>")
    page.locator("#side .rows button").click()
    expect(page.locator("#picked")).to_contain_text(texts[0])
    page.fill("#search", "")
    assert painted(page) == whole

    x, y = name_places(page)[0]
    page.mouse.move(x, y)
    hovered = page.locator("#tooltip .row p").first.text_content()
    assert hovered in texts[:200]
    page.mouse.click(x, y)
    expect(page.locator("#picked")).to_contain_text(hovered)


def test_the_map_is_coloured_by_batch_or_a_column(visit, tickets):
    page = visit(tickets[0])
    pictures = {painted(page)}
    page.select_option("#colour", "x")
    expect(page.locator("#legend span")).to_have_text(["1", "98.75"])
    pictures.add(painted(page))
    page.select_option("#colour", "batch")
    expect(page.locator("#legend button")).to_have_text(["<b>mail</b>", "web"])
    pictures.add(painted(page))
    page.locator("#legend button").first.click()
    assert len(pictures | {painted(page)}) == 4
    page.locator(".lines button").first.click()
    expect(page.locator("#side")).to_contain_text("By batch")


def test_the_export_holds_the_coordinates_and_no_formula(visit, tickets):
    path, model, texts = tickets
    page = visit(path)
    with page.expect_download() as download:
        page.click("#export")
    with download.value.path().open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for name, values in fastdc.plot.coordinates(model, texts).items():
        assert np.allclose([float(row[name]) for row in rows], values, atol=1e-5)
    assert [row["text"] for row in rows] == texts
    assert [row["'=note"] for row in rows[:5]] == [*(f"'{formula}" for formula in FORMULAS), "-5"]
    assert (rows[-1]["cluster_name"], rows[-1]["input_x"]) == (MARKUP, "99.75")


def test_levels_switch_and_pixels_are_pictures(visit, digits):
    path, model = digits
    page = visit(path)
    assert len(model.levels_) > 2
    for level in reversed(range(len(model.levels_))):
        page.locator("#levels button").nth(level).click()
        sizes = sorted(np.bincount(model.level_labels_[:, level]), reverse=True)
        expect(page.locator(".lines button > :nth-child(2)")).to_have_text([f"{size:,}" for size in sizes])
    page.locator(".lines button").first.click()
    assert (
        page.locator("#side .pictures img").first.evaluate(
            "image => image.decode().then(() => image.naturalWidth)"
        )
        == 8
    )
    page.locator("#side .chips button").first.click()
    expect(page.locator("#levels button").nth(1)).to_have_attribute("aria-pressed", "true")


def test_the_mouse_zooms_and_pans(visit, digits):
    page = visit(digits[0])
    whole, (x, y) = painted(page), name_places(page)[0]
    page.mouse.move(x, y)
    page.mouse.wheel(0, -300)
    expect(page.locator("#map")).to_have_class("zoomed")
    zoomed = name_places(page)
    assert np.linalg.norm(zoomed - [x, y], axis=1).min() < 4  # what is under the pointer stays there
    page.mouse.down()
    page.mouse.move(x + 20, y + 15, steps=3)
    page.mouse.up()
    assert np.linalg.norm(name_places(page) - [x + 20, y + 15], axis=1).min() < 4
    expect(page.locator("#picked")).to_have_count(0)  # a drag is no click
    page.click("#zoom-reset")
    assert painted(page) == whole
    page.click("#zoom-in")
    assert painted(page) != whole


def test_a_phone_pinches_pans_and_taps_with_nothing_wider_than_it(visit, tickets):
    page = visit(tickets[0], **PHONE)
    page.locator("#map").scroll_into_view_if_needed()
    session, (x, y) = page.context.new_cdp_session(page), name_places(page)[0]

    def touch(*moments):
        for at, fingers in enumerate(moments):
            points = [{"id": finger, "x": x + dx, "y": y + dy} for finger, (dx, dy) in enumerate(fingers)]
            session.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if at else "touchStart", "touchPoints": points},
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.touchscreen.tap(x, y + 12)
    expect(page.locator("#side h3")).to_be_visible()
    page.locator("#back").dispatch_event("click")
    touch(*([(-gap, 0), (gap, 0)] for gap in (10, 20, 30)))
    expect(page.locator("#map")).to_have_class("zoomed")
    zoomed = painted(page)
    touch(*([(0, step)] for step in (0, 20, 40)))
    assert painted(page) != zoomed
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_verdict_and_the_names_need_no_script(browser, tickets):
    page = browser.new_page(offline=True, java_script_enabled=False)
    page.goto(tickets[0].as_uri())
    assert MARKUP in page.locator("noscript table").inner_text()
    assert page.locator(".verdict").is_visible()
    assert not page.locator("#explorer").is_visible()
