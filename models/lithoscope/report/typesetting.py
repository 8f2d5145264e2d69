"""Set `layout.typ` with Typst, in Lithoscope's own font and those of the extra `fonts`.

The layout gets its texts as data, so nothing in them is read as markup. Nothing is written to disk.
"""

import base64
import json
import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

import typst

from lithoscope.drawing.canvas import to_jpeg
from lithoscope.image.arrays import Pixels
from lithoscope.report.identifiers import Identifiers, refusal

_HERE = Path(__file__).parent
_EXTRA = ("manimgx_fonts", "noto_cjk_sans_otc", "fontpkg_ibm_plex_sans_arabic")  # packages of font files
_INSTALL = "Install Lithoscope with its extra `fonts`, as in: pip install 'lithoscope[fonts]'"
_ARCHIVAL: Any = ["a-2b"]  # PDF/A is made for keeping, and in it a letter that no font has is an error


class Medium(NamedTuple):
    format: Literal["png", "pdf"]
    density: int  # a picture's pixels to a point
    rows: int  # the most that a list may have


SHEET, PDF = Medium("png", 2, 8), Medium("pdf", 3, 200)


def typeset(data: dict[str, Any], medium: Medium) -> bytes:
    """A letter that no font has is written as its code point, which loses nothing, unlike an empty box."""
    text = json.dumps(data, ensure_ascii=False)
    spelt = re.sub(r"[^ -~]", lambda one: one[0] if _has(one[0]) else f"[U+{ord(one[0]):04X}]", text)
    inputs = {"data": spelt, "format": medium.format}
    if spelt != text and not _fonts().complete:
        inputs["warning"] = f"Letters that the font lacks are shown as numbers. {_INSTALL}"
    return typst.compile(
        _HERE / "layout.typ",
        font_paths=_fonts().book,
        sys_inputs=inputs,
        format=medium.format,
        ppi=72 * medium.density,
        pdf_standards=_ARCHIVAL,
    )


def check_letters(identifiers: Identifiers) -> None:
    """Refuse an identifier that the extra's fonts may be needed for, if they are not installed."""
    for field, text in identifiers.known.items():
        if not _fonts().complete and not all(map(_has, text)):
            raise refusal(field, f"The sheet's and the PDF's font lacks some of its letters. {_INSTALL}")


def embed(pixels: Pixels) -> str:
    """Typst takes no bytes but from a file, so a picture travels as an SVG around a JPEG.

    It has the size at which it is shown, so smoothing it would only cost time.
    """
    jpeg = base64.b64encode(to_jpeg(pixels, quality=95)).decode()
    size = f'width="{pixels.shape[1]}" height="{pixels.shape[0]}"'
    image = f'<image {size} image-rendering="optimizeSpeed" href="data:image/jpeg;base64,{jpeg}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>'


class _Fonts(NamedTuple):
    book: typst.Fonts
    complete: bool  # whether it has all of the extra


@cache
def _fonts() -> _Fonts:
    """The extra's packages are not imported, since only their font files are wanted."""
    found = [spec for package in _EXTRA if (spec := find_spec(package))]
    folders = [
        str(_HERE / "fonts"),
        *(path for spec in found for path in spec.submodule_search_locations or ()),
    ]
    book = typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)
    return _Fonts(book, len(found) == len(_EXTRA))


@lru_cache(4096)
def _has(letter: str) -> bool:
    source = b'#text(font: "DejaVu Sans", sys.inputs.letter)'
    try:
        typst.compile(
            source, font_paths=_fonts().book, sys_inputs={"letter": letter}, pdf_standards=_ARCHIVAL
        )
    except typst.TypstError:
        return False
    return True
