import base64
import json
import os
import re
import shutil
import subprocess
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs
from xml.etree import ElementTree

import numpy as np
import pytest

from lithoscope.drawing.canvas import from_png
from lithoscope.report.codes import read_site_codes
from lithoscope.result import DEMO_NOTICE
from support.needs import ROOT, lacking
from support.pictures import encode, swatches
from support.reports import PLANTED, case_findings, frame_findings, still, video_findings, write
from support.server import TINY_FLOW

MARKUP = '<script>alert("x")</script> & </p> Δοκιμή'
CODE = '[cys]\nvalue = "ST-5"\nscheme = "99TEST"\nmeaning = "Cys"'
MRN = "https://test.example/mrn"
SYSTEMS = f'[identifiers]\npatient_id = "{MRN}"\naccession = "urn:oid:1.2.3"\nprocedure = "urn:oid:1.2.4"'


def bundle_of(findings, **options):
    return json.loads(write("fhir", findings, **options))


def resources(bundle, kind):
    return [entry["resource"] for entry in bundle["entry"] if entry["resource"]["resourceType"] == kind]


def node(script, bundles):
    modules = ROOT / "build/node_modules"
    if not (modules / "@medplum/fhir-router").exists():
        lacking("the FHIR validators and server, from `make build/node_modules/installed`")
    done = subprocess.run(
        [shutil.which("node") or lacking("node"), Path(__file__).with_name(script)],
        input=json.dumps(bundles),
        env=os.environ | {"NODE_PATH": str(modules)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def read(text):
        file = tmp_path_factory.mktemp("codes") / "codes.toml"
        file.write_text(text)
        return read_site_codes(file, video_findings().bundle.manifest.classes)

    return read


@pytest.fixture(scope="module")
def procedure(site):
    codes = site(f'{CODE}\nsystem = "https://test.example/s"\n{SYSTEMS}')
    return bundle_of(video_findings(), codes=codes, **PLANTED | {"patient_name": MARKUP})


def test_independent_validators_pass_every_kind_of_bundle_and_fail_broken_ones(procedure):
    good = [procedure, *(bundle_of(frame_findings(still(kind))) for kind in ("ok", "uncertain", "rejected"))]
    good.append(bundle_of(frame_findings(encode(swatches()), TINY_FLOW), patient_name="Only a name"))
    damages = {
        "status": ("DiagnosticReport", {"status": "tentative"}),
        "issued": ("DiagnosticReport", {"issued": "2026-03-14"}),
        "colour": ("Device", {"colour": "red"}),
        "obs-6": ("Observation", {"dataAbsentReason": {"text": "beside a value"}}),
    }
    broken = [deepcopy(good[1]) for _ in damages]
    for bundle, (kind, change) in zip(broken, damages.values(), strict=True):
        resources(bundle, kind)[0].update(change)
    faults = node("validate_fhir.cjs", good + broken)
    assert faults[: len(good)] == [[]] * len(good)
    found = dict(zip(damages, map(json.dumps, faults[len(good) :]), strict=True))
    assert {name: text for name, text in found.items() if name not in text} == {}
    for bundle in good:
        addresses = [entry["fullUrl"] for entry in bundle["entry"]]
        assert len(set(addresses)) == len(addresses)
        assert set(re.findall(r'"reference": "(.*?)"', json.dumps(bundle))) == set(addresses[1:])


def test_each_sighting_has_an_observation_and_only_ok_has_a_value(procedure):
    case, (report,) = video_findings().result, resources(procedure, "DiagnosticReport")
    assert (report["status"], "conclusionCode" in report) == ("preliminary", case.status == "ok")
    named, doubted = observations = resources(procedure, "Observation")
    for observation, sighting in zip(observations, case.sightings, strict=True):
        (span,) = [part["valueRange"] for part in observation["component"] if "valueRange" in part]
        assert [span["low"]["value"], span["high"]["value"]] == pytest.approx([sighting.start, sighting.end])
    site, own = named["valueCodeableConcept"]["coding"]
    assert (site["system"], site["code"], own["code"]) == ("https://test.example/s", "ST-5", "CYS")
    assert ("122157" in json.dumps(named), "122157" in json.dumps(doubted)) == (True, False)
    assert "valueCodeableConcept" not in doubted
    assert "loinc.org" not in json.dumps(procedure)
    assert resources(procedure, "Device")[0]["modelNumber"] == case.model.id
    assert base64.b64decode(resources(procedure, "Media")[0]["content"]["data"]).startswith(b"\x89PNG")


def test_identifiers_stay_text_and_every_resource_says_demo(procedure):
    narratives = [ElementTree.fromstring(entry["resource"]["text"]["div"]) for entry in procedure["entry"]]
    assert {part.tag.rpartition("}")[2] for one in narratives for part in one.iter()} == {"div", "p"}
    assert all(DEMO_NOTICE in one.itertext() for one in narratives)
    printed = " ".join(narratives[0].itertext())
    assert all(text in printed for text in (PLANTED | {"patient_name": MARKUP}).values())
    assert resources(procedure, "Patient")[0]["name"] == [{"text": MARKUP}]
    assert (
        "demo" not in json.dumps(bundle_of(frame_findings(encode(swatches()), TINY_FLOW))["entry"][0]).lower()
    )


def test_an_observation_says_that_a_file_could_not_be_read():
    findings = case_findings(encode(swatches()), b"no picture", model=TINY_FLOW)
    (observation,) = resources(bundle_of(findings), "Observation")
    assert "1 of the files could not be read." in observation["note"][0]["text"]


def test_a_server_that_is_sent_a_bundle_twice_has_one_report_and_no_second_patient(procedure, site):
    known, namesake = (
        {"resourceType": "Patient", "identifier": [{"system": system, "value": PLANTED["patient_id"]}]}
        for system in (MRN, "https://elsewhere.example")
    )
    new = bundle_of(frame_findings(still("ok")), codes=site(SYSTEMS), patient_id="NEW 1")
    no_system = bundle_of(frame_findings(still("ok")), **PLANTED)
    replies, held = node("post_fhir.cjs", [namesake, known, *[procedure, new, no_system] * 2])
    statuses = [{entry["response"]["status"] for entry in reply["entry"]} for reply in replies[2:]]
    assert statuses == [{"200", "201"}] * 3 + [{"200"}] * 3
    counts = {kind: len(found) for kind, found in held.items()}
    assert counts == {"DiagnosticReport": 3, "Observation": 4, "Media": 3, "Device": 1, "Patient": 3}
    first, second, third = (report["subject"] for report in held["DiagnosticReport"])
    assert [first["reference"], second["reference"]] == [
        f"Patient/{one['id']}" for one in held["Patient"][1:]
    ]
    assert ("reference" in third, third["identifier"]["value"]) == (False, PLANTED["patient_id"])
    addresses = {f"{kind}/{one['id']}" for kind, found in held.items() for one in found}
    assert set(re.findall(r'"reference": "(.*?)"', json.dumps(held))) <= addresses


@pytest.mark.parametrize("grain", [12, 256])
def test_the_sheet_of_a_grainy_frame_fits_a_servers_megabyte(grain):
    findings = frame_findings(still("ok"))
    noise = np.random.default_rng(0).integers(0, grain, findings.shown.pixels.shape, np.uint8)
    findings = replace(findings, shown=findings.shown._replace(data=findings.shown.pixels ^ noise))
    data, sheet = resources(bundle_of(findings), "Media")[0]["content"]["data"], findings.sheet()
    assert len(data) <= 10**6 < len(sheet) * 4 / 3
    sent, sheet = from_png(base64.b64decode(data)), from_png(sheet)
    if grain < 256:
        assert np.abs(sent.astype(int) - sheet).max() <= 8
    else:  # pure noise fits only in a smaller picture
        assert len(sent) > 0.6 * len(sheet)


def test_a_site_names_the_systems_of_its_identifiers(procedure):
    (report,), observation = resources(procedure, "DiagnosticReport"), resources(procedure, "Observation")[0]
    assert report["basedOn"][0]["identifier"]["system"] == "urn:oid:1.2.3"
    assert observation["partOf"][0]["identifier"] == {"system": "urn:oid:1.2.4", "value": "PLANTED-P"}


def test_an_id_stays_one_value_in_the_search_for_its_patient(site):
    bundle = bundle_of(frame_findings(still("rejected")), codes=site(SYSTEMS), patient_id="1,2|$\\ &name=é+")
    (search,) = (
        one["request"]["ifNoneExist"] for one in bundle["entry"] if one["request"]["url"] == "Patient"
    )
    assert parse_qs(search) == {"identifier": [rf"{MRN}|1\,2\|\$\\ &name=é+"]}


def test_every_code_has_a_system_and_a_sites_comes_first_only_with_its_own(site):
    (report,) = resources(bundle_of(frame_findings(still("ok")), codes=site(CODE)), "DiagnosticReport")
    codings = report["conclusionCode"][0]["coding"]
    assert [(one["code"], one["system"][:8]) for one in codings] == [
        ("CYS", "urn:oid:"),
        ("ST-5", "urn:oid:"),
    ]


def test_the_same_work_has_the_same_ids_and_another_patient_others():
    ids = [bundle_of(frame_findings(still("rejected")), patient_id=one)["id"] for one in "112"]
    assert ids[0] == ids[1] != ids[2]
