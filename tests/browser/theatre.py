"""What a reader does on the theatre's screen."""

from playwright.sync_api import expect

from browser.steps import button


def held(page):
    return page.get_by_role("region", name="Answer for this stone")


def row(page):
    return page.get_by_role("list", name="So far").get_by_role("listitem")


def start_camera(page, named="Cystine"):
    page.context.grant_permissions(["camera"])
    page.goto(page.base + "theatre")
    expect(button(page, "Start the camera")).to_be_focused()
    page.keyboard.press("Enter")
    expect(held(page)).to_contain_text(named)


def play(page, video):
    page.goto(page.base + "theatre")
    with page.expect_file_chooser() as chooser:
        button(page, "Play a video").click()
    chooser.value.set_files(video)
