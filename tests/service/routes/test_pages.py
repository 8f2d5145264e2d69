"""How the pages are served. What they show is tested in a browser."""

import re
from urllib.parse import urljoin

import pytest

BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}


@pytest.mark.parametrize(
    "path", ["/", "/theatre", "/docs", "/model", "/prototypes", "/prototypes/UA", "/prototypes/a%2Fb"]
)
def test_a_page_has_a_strict_policy_and_only_links_that_stay_under_a_prefix(client, path):
    reply = client.get(path, headers=BROWSER)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy
    links = re.findall(r'(?:href|src)="([^"#]+)"', reply.text)
    assert any(link.endswith(".js") for link in links)
    for link in links:
        resolved = urljoin(f"/prefix{path}", link)
        assert resolved.startswith("/prefix/")
        assert client.get(resolved.removeprefix("/prefix")).is_success


@pytest.mark.parametrize("path", ["/model", "/prototypes", "/prototypes/UA"])
def test_one_address_gives_a_browser_the_page_and_a_script_the_json(client, path):
    replies = [client.get(path, headers=headers) for headers in (BROWSER, {})]
    assert [reply.headers["content-type"].split(";")[0] for reply in replies] == [
        "text/html",
        "application/json",
    ]
    assert all("Accept" in reply.headers["vary"] for reply in replies)


@pytest.mark.parametrize("path", ["/static/html/shell.html", "/static/%2e%2e/pages.py", "/static/js"])
def test_only_scripts_styles_and_the_icon_are_served_as_files(client, path):
    assert client.get(path).status_code == 404
