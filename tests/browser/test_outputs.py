"""One result, told in four ways: on the screen, on the sheet, in print and as JSON."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import lithoscope
from browser.steps import answer, examine, file, printed, roi_in, save, squeezed
from lithoscope.case.case import Show
from lithoscope.classifier import parse_roi
from lithoscope.drawing import canvas
from lithoscope.result import DEMO_NOTICE, marked
from lithoscope.serving import ServedModel
from support.pictures import encode, phantom
from support.reports import sheet_text

LONG = "2026-03-14 theatre 2 ureteroscopy left kidney {} of the stone, exported from the recorder.jpg"
_NUMBER = r"[<>]?\d+%|[+\N{MINUS SIGN}]?\d+\.\d\d"


def view(name, labels, number=1):
    return file(name, encode(phantom(labels, number).frame, "JPEG", quality=95))


def download(page, name):
    with page.expect_download() as started:
        save(page, name)
    return started.value.suggested_filename, started.value.path().read_bytes()


def drag_region(page, over):
    box = page.locator(over).first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.get_by_role("checkbox", name="Boxes").uncheck()
    page.mouse.move(x - 40, y - 40)
    page.mouse.down()
    page.mouse.move(x + 40, y + 40, steps=2)
    page.mouse.up()
    expect(page.locator("#stage .drawn .region")).to_have_text("Region")
    page.get_by_role("checkbox", name="Boxes").check()


def read_screen(page, result):
    """All that the screen says while the reader goes through the marked references."""
    texts = [page.locator("#demo").inner_text()]
    for entry in marked(result):
        page.locator(f"input[name=type][value='{entry.label}']").check()
        page.locator(f"input[name=reference][value='{entry.id}']").check()
        expect(page.locator("#stage .mark.chosen")).to_have_text(entry.mark)
        texts.append(page.locator("#evidence .comparison").text_content())
    if result.prediction:
        page.locator("input[name=type]").nth(1).check()
        texts.append(page.locator(".types label:has(:checked)").inner_text())
        texts.append(page.locator("#evidence .summary").inner_text())
    return " ".join([*texts, page.locator("#study").text_content()])


@pytest.fixture(scope="module")
def model():
    return ServedModel(None, "cpu", lithoscope.Limits())


@pytest.fixture
def read_sheet(model):
    """The sheet is drawn again, to read its text. It must be the same bytes."""

    def read(png, files, saved):
        contents = [one["buffer"] for one in files]
        if isinstance(saved, lithoscope.CaseResult):
            show = Show(saved.shown.index, saved.shown.result.roi)
            named = [(str(n), content) for n, content in enumerate(contents)]
            again = model.case_findings(
                model.classify_named(named, descriptors="top", overlays="none", show=show)
            )
        else:
            roi = saved.roi and tuple(dict(saved.roi).values())
            again = model.frame_findings(contents[0], roi=roi, input="auto", frame=None)
        assert again.sheet() == png
        return sheet_text(again)

    return read


def said(saved, result):
    """What every output must say of an answer, and of the frame's result that it shows."""
    summary, own = saved.summary, result.summary
    texts = [summary.demo, summary.lead, summary.heading, summary.record, summary.model, own.runner_up]
    texts += [*summary.notices, *summary.statements, *summary.advice, *own.statements]
    texts += [f"{one.name} {one.text}" for one in summary.probabilities]
    texts += [outline.text for outline in own.outlines]
    for entry in marked(result):
        words = own.references[entry.id]
        texts += [
            entry.sentence,
            entry.against,
            words.title,
            words.contribution.name,
            words.contribution.text,
        ]
        texts += [*words.local.values(), *words.global_.values(), words.note]
    if saved is not result:
        texts += [summary.frames[saved.shown.index].statement, own.alone]
    return list(filter(None, texts))


def pure(page):
    examine(page, *(files := [view("stone.jpg", ["CYS"])]))
    return files, lambda saved: ["This frame looks most like Cystine"]


def mixed(page):
    examine(page, *(files := [view("two.jpg", ["WW", "STR"])]))

    def expected(saved):
        assert ({part.label for part in saved.mixture}, saved.summary.probabilities) == ({"WW", "STR"}, [])
        share = next(part.share for part in saved.mixture if part.label == "STR")
        to_own = [f"{entry.contributions[entry.label]:+.2f}" for entry in marked(saved)]
        return ["Whewellite with struvite", f"Struvite {share:.0%}", *to_own]

    return files, expected


def region(page):
    examine(page, *(files := [view("two.jpg", ["WW", "STR"])]))
    with page.expect_request("**/classify?*roi=*") as asked:
        drag_region(page, "#stage .part[data-label=WW]")
    roi = parse_roi(roi_in(asked.value.url))

    def expected(saved):
        assert saved.roi == roi
        size = f"{roi.width} by {roi.height} px, at x {roi.x} and y {roi.y}"
        return ["The drawn region", "not the whole stone", size]

    return files, expected


def rejection(page):
    examine(page, *(files := [file("dark.png", encode(np.zeros((240, 320, 3), np.uint8)))]))
    return files, lambda saved: ["Rejected", "too dark", saved.reasons[0].message]


def broken_case(page):
    first, second = view(LONG.format("front"), ["CYS"]), view(LONG.format("back"), ["CYS"], 2)
    files = [
        first,
        file("cut short.jpg", first["buffer"][:300]),
        second,
        first | {"name": LONG.format("again")},
    ]
    examine(page, *files)
    expect(page.locator(".cells .name")).to_contain_text(["front", "cut short.jpg", "back", "again"])
    page.get_by_role("radio", name=LONG.format("again")).check()
    expect(page.locator("#evidence")).to_contain_text("This frame did not count")

    def expected(saved):
        assert (saved.shown.index, saved.frames[1].file) == (3, "cut short.jpg")
        left_out = "2 of 4 frames counted. Left out: near copy (1), unreadable (1)."
        return [
            left_out,
            saved.frames[1].error.message,
            "1 of the files could not be read.",
            "did not count in the case's answer: near copy",
        ]

    return files, expected


def region_in_a_case(page):
    examine(page, *(files := [view("a.jpg", ["CYS"]), view("b.jpg", ["CYS"], 2)]))
    drag_region(page, "#stage .mark.chosen")
    return files, lambda saved: [
        "This case looks most like Cystine",
        "The drawn region alone",
        "Only a region",
    ]


@pytest.mark.parametrize("examined", [pure, mixed, region, rejection, broken_case, region_in_a_case])
def test_the_screen_the_sheet_the_print_and_the_json_say_the_same(viewer, read_sheet, examined):
    files, expected = examined(viewer)
    (json_name, content), (sheet_name, png) = download(viewer, "Save JSON"), download(viewer, "Save sheet")
    kind = lithoscope.CaseResult if len(files) > 1 else lithoscope.Result
    saved = kind.model_validate_json(content)
    result = saved.shown.result if len(files) > 1 else saved
    assert sheet_name.removesuffix(".png") == json_name.removesuffix(".json")

    sheet = read_sheet(png, files, saved)
    outputs = {"sheet": sheet, "screen": read_screen(viewer, result)}
    wanted = [DEMO_NOTICE, saved.model.id, *expected(saved), *said(saved, result)]
    for name, text in outputs.items():
        assert [part for part in wanted if squeezed(part) not in squeezed(text)] == [], (
            f"lacking in the {name}"
        )

    # The print is the PDF of the very frame or region that is open.
    on_paper, summary = printed(viewer), saved.summary
    told = [DEMO_NOTICE, summary.model, summary.heading, *summary.statements, *result.summary.statements]
    told += [entry.sentence for entry in marked(result)]
    assert [part for part in told if squeezed(part) not in on_paper] == []

    # None has a number of its own, such as a probability beside a mixed stone's areas.
    details = [one.text for entry in marked(result) for one in result.summary.references[entry.id].details]
    known = set(re.findall(_NUMBER, " ".join([*wanted, *details])))
    assert set(re.findall(_NUMBER, sheet)) == known
    assert set(re.findall(_NUMBER, answer(viewer).inner_text())) <= known

    if result.roi:
        drawn = (canvas.from_png(png) == (110, 220, 255)).all(axis=2)
        assert drawn.sum() > 200


def test_a_reference_leads_to_its_card_in_the_gallery(viewer, jpeg):
    examine(viewer, jpeg)
    chosen = viewer.locator("input[name=reference]").last
    chosen.check()
    viewer.locator("#evidence figcaption a").click()
    card = viewer.frame_locator("#visit").locator("article[aria-current]")
    expect(card).to_have_attribute("data-id", chosen.get_attribute("value"))


def test_other_results_are_saved_under_other_names(viewer, jpeg):
    names = []
    dark = file("", encode(np.zeros((64, 64, 3), np.uint8)))
    stills = ("stone.jpg", LONG.format("front"), "1.2.840.12", 80 * "\u77f3")
    for files in (*([dark | {"name": name}] for name in stills), [jpeg, dark | {"name": "b.png"}]):
        examine(viewer, *files)
        names.append(download(viewer, "Save JSON")[0])
    drag_region(viewer, "#stage .mark.chosen")
    names.append(download(viewer, "Save JSON")[0])
    when = r"_\d{4}-\d\d-\d\d-\d{6}\.json"
    patterns = [
        "stone",
        "2026-03-14-theatre.*front.*the-recorder",
        "1-2-840-12",
        "\u77f3{40,43}",
        r"stone_of-2-files_file-\d",
        r"stone_.*_region-[\dx-]+",
    ]
    assert all(
        re.fullmatch(f"lithoscope_{pattern}{when}", name)
        for pattern, name in zip(patterns, names, strict=True)
    ), names


def test_long_names_that_differ_anywhere_are_shortened_differently(viewer):
    rng, base = np.random.default_rng(0), LONG.format("front")
    pairs = [[base, f"{base[:at]}\N{GRINNING FACE}{base[at + 1 :]}"] for at in range(len(base) + 1)]
    crowds = [[pairs[n][1] for n in rng.choice(len(pairs), 2, replace=False)] for _ in range(50)]
    script = "async (lists) => lists.map((await import('./static/js/viewer/names.js')).shortNames)"
    for first, second in viewer.evaluate(script, pairs + crowds):
        assert first != second
        assert max(len(first), len(second)) <= 26
