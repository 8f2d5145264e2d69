"""Tell files by their content, so that renaming adds nothing and a copy counts once."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from lithoscope.errors import InputError
from lithoscope.io.terminal import track
from lithoscope.limits import Limits
from lithoscope.media.dicom import read_header
from lithoscope.media.formats import is_dicom
from lithoscope.media.procedures import check_endoscopic
from lithoscope.media.sources import opened
from lithoscope.media.video import is_video
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.matching import Matched
from lithoscope_training.cohort.reading import fingerprint


class Inventory:
    """`sources` has the keyed hash of each file that can be used, and `videos` those that are videos."""

    def __init__(self, procedures: list[Matched], key: Key, report: Callable[[str, Path], None]) -> None:
        self.sources: dict[Path, str] = {}
        self.videos: set[Path] = set()
        copies: dict[str, dict[str, Path]] = defaultdict(dict)  # by hash, and by procedure
        files = [(found.stones[0].procedure, path) for found in procedures for path in found.files]
        for procedure, path in track(files, "Listing files"):
            try:
                with opened(path) as stream:
                    if is_dicom(stream):
                        check_endoscopic(read_header(stream, Limits()))
                    if is_video(stream, Limits()):
                        self.videos.add(path)
                copies[key.pseudonym("file", fingerprint(path))].setdefault(procedure, path)
            except InputError as error:
                report(str(error), path)
        for source, paths in copies.items():
            first, *others = paths.values()
            if not others:
                self.sources[first] = source
            for path in paths.values() if others else ():
                twin = others[0] if path == first else first
                report(f"The same recording lies under another procedure, as {twin}. Remove one.", path)
