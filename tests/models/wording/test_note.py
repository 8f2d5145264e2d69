import pytest

from lithoscope.result import DEMO_NOTICE
from support.reports import frame_findings, repeated, still, video_findings


@pytest.mark.parametrize("status", ["ok", "uncertain", "rejected"])
def test_the_note_has_the_answer_the_doubt_and_the_model(status):
    result = frame_findings(still(status)).result
    answer, trust = result.summary.note
    words = {"ok": "looks most like Cystine", "uncertain": "looks mixed, most like Whewellite with struvite"}
    assert words.get(status, "is rejected") in answer
    assert all(text in answer for text in ("DEMO", *result.summary.statements))
    assert all(text in trust for text in (result.summary.record or "", DEMO_NOTICE, result.model.id))


def test_a_few_sightings_are_listed_and_many_are_counted():
    few, many = video_findings().result.summary, repeated(100).result.summary
    assert all(text in few.note[0] for words in few.sightings for text in (words.line, words.doubt or ""))
    assert (
        f"Most like Cystine: 100, first at {many.sightings[0].span}. Mixed: Whewellite with struvite: 100,"
        in many.note[0]
    )
    assert many.sightings_note in many.note[0]
    assert len(many.note[0]) - len(" ".join(many.statements)) < 400
