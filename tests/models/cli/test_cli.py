import csv
import json

import pytest

import lithoscope
from lithoscope.io.terminal import console, warn
from support.pictures import encode, phantom, swatches, write_video
from support.server import run


def test_json_is_what_the_library_gives_and_the_demo_is_declared(demo, frame, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(frame))
    done = run("classify", tmp_path / "a.png", "--json", "--device", "cpu")
    assert done.returncode == 0
    assert lithoscope.Result.model_validate_json(done.stdout) == demo.classify(frame)
    assert "Demo model" in done.stderr


def test_a_folder_gives_a_summary_and_one_broken_file_loses_nothing(frame, tmp_path):
    for name in ("=SUM(A1)/x.png", "[red]b/x.PNG", "[red]b/mask/x.png", "[red]b/.hidden.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode(frame))
    (tmp_path / "[red]b/broken.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "[red]b/notes.txt").write_text("not an image")
    write_video(tmp_path / "[red]b/clip.avi", [phantom(["UA"], 1).frame] * 2, "MJPG")

    done = run("classify", ".", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1
    assert "[red]b/broken.jpg: The image is truncated" in done.stderr
    assert "Cystine (CYS)" in done.stdout
    rows = list(csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["status"], row["label"]) for row in rows] == [
        ("'=SUM(A1)/x.png", "ok", "CYS"),
        ("[red]b/broken.jpg", "error", ""),
        ("[red]b/clip.avi", "ok", "UA"),
        ("[red]b/x.PNG", "ok", "CYS"),
    ]
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {row["sheet"] for row in rows} - {""}
    assert len(list((tmp_path / "out").glob("*.json"))) == 3
    frames = json.loads((tmp_path / "out/clip.json").read_text())["frames"]
    assert sorted(frame["used"] for frame in frames) == [False, True]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["classify"], 2, "PATHS"),
        (["phantoms", "x", "--count", "0"], 2, "--count"),
        (["classify", "missing.png"], 1, "No such file"),
        (["classify", "."], 1, "holds no image"),
        (["classify", "a.png", "--model", "."], 1, "not a model bundle"),
        (["serve", "--port", "99999"], 1, "LITHOSCOPE_PORT"),
        (["train", ".", "--out", "m", "--recipe", "quick"], 1, "neither standard, fast, paper, nor a file"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_traceback(tmp_path, arguments, status, cause):
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode == status
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("command", [["serve"], ["classify", "a.png"]])
def test_cuda_fails_loudly_where_it_is_not_in_use(command):
    done = run(*command, "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": "-1"}, timeout=120)
    assert done.returncode == 1
    assert "CUDA was requested" in done.stderr


def test_names_stay_text_and_what_is_not_read_is_said(tmp_path):
    small = swatches()
    clip = write_video(tmp_path / "clip.avi", [small] * 4, "MJPG").read_bytes()
    files = {
        "x;=2+2;.png": encode(small),
        "\x1b[2Ja\nb\u202e.png": encode(small),
        "\x1b]0;c\x9b.jpg": b"text",
    }
    files |= {"\x1b[1m.heic": b"", "\udcff\u202e.avi": clip[: clip.rindex(b"\xff\xd8\xff") - 8]}
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)

    done = run("classify", "in", "--out", "out", cwd=tmp_path)
    assert not set(done.stdout + done.stderr) & set("\x1b\x9b\u202e")
    assert len(done.stdout.splitlines()) == 3
    assert "Passed over 1 in in (HEIC, which is not supported): \\u001b[1m.heic." in done.stderr
    assert "3 of about 4 frames could be read" in done.stdout
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig", newline="") as stream:
        lines = list(stream)
    rows = list(csv.DictReader(lines))
    assert "in/x;=2+2;.png" in [row["file"] for row in rows]
    assert ["3 of about 4" in row["warning"] for row in rows] == [False, False, False, True]
    assert not [cell for row in csv.reader(lines, delimiter=";") for cell in row if cell.startswith("=")]


def test_every_message_of_every_command_is_escaped():
    with console.capture() as printed:
        warn("a\x1b[2J\u202e\nsecond line")
    assert printed.get() == "Warning: a\\u001b[2J\\u202e\nsecond line\n"
