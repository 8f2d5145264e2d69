from pathlib import Path

import pytest

from lithoscope.media.procedures import ProcedureFolders

PROCEDURES = {
    "URS-1000/VID0001.mp4": "URS-1000",
    "URS-1000/videos/part2/a.mp4": "URS-1000",
    "2025-03-01 p101 left/Stills/IMG_1.jpg": "2025-03-01 p101 left",
    "2025/03/P-101/1/a.mp4": "2025/03/P-101",
    "OR2/P-101/a.mp4": "OR2/P-101",
    "OR2/P-102.mp4": "OR2/P-102",
    "Tower A7/P-103/a.mp4": "Tower A7/P-103",
    "Tower A7/P-104.mp4": "Tower A7/P-104",
    "URS 104 left/Case_0104.mp4": "URS 104 left",
    "URS-1000/REC0001.mp4": "URS-1000",
    "17/a.mp4": "17",
    "P-102.mp4": "P-102",
    "P-102_part2.mp4": "P-102",
    "P-102 (2).MP4": "P-102",
    "inbox/P-102.mp4": "inbox/P-102",
    "inbox/70031.mp4": "inbox/70031",
    "Martin/Videos/VID0001.mp4": "Martin",
    "Martin/0001.jpg": "Martin",
    "Martin/a.mp4": "Martin",
    "VID0001.mp4": "VID0001.mp4",
    "VID0001 (2).mp4": "VID0001 (2).mp4",
    "Export/VID0001.mp4": "Export/VID0001.mp4",
    "2025-03-01/VID0001.mp4": "2025-03-01/VID0001.mp4",
    "March 2025/a.mp4": "March 2025/a.mp4",
    "ST0001/SE0001/IM1": "ST0001",
}


@pytest.mark.parametrize("name", PROCEDURES)
def test_a_file_finds_its_procedure_without_a_sheet(name):
    root = Path("share 7")
    assert ProcedureFolders(root, [root / name]).procedure_of(root / name) == root / PROCEDURES[name]


@pytest.mark.parametrize(
    ("name", "study", "procedure"),
    [
        ("IM0001", "A7", "A7"),
        ("DICOM/1.2.3.4.5/1.2.3.4.6/a.dcm", "A7", "A7"),
        ("P-101/a.dcm", "A7", "P-101"),
        ("a.dcm", "../27/7", "_._27_7"),
    ],
)
def test_a_dicom_file_outside_a_procedures_folder_goes_by_its_study(name, study, procedure):
    assert ProcedureFolders(Path(), [Path(name)]).procedure_of(Path(name), study) == Path(procedure)
