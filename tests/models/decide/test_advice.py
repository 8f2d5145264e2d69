import re

import pytest

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.decide.advice import advise_on_region, reasons_for
from lithoscope.result import ReasonCode
from support.observations import reject

STONES = read_bundle(DEMO).manifest
CLASSES = [one.model_copy(update={"label": f"c{k}", "subtype": None}) for k, one in enumerate(STONES.classes)]
MODELS = {True: STONES, False: STONES.model_copy(update={"classes": CLASSES})}


def words(stones, **options):
    return " ".join(reason.message for reason in reasons_for(ReasonCode, MODELS[stones], **options))


@pytest.mark.parametrize("region", [False, True])
def test_only_a_model_of_stones_speaks_of_them(region):
    assert re.search("stone|fragment", words(stones=True, region=region))
    assert not re.search("stone|fragment", words(stones=False, region=region))


@pytest.mark.parametrize("stones", [False, True])
def test_no_advice_on_a_region_handles_the_scope(stones):
    handling = "closer|move back|refocus|the light"
    assert re.search(handling, words(stones=stones))
    assert not re.search(handling, words(stones=stones, region=True))


def test_an_answer_takes_its_wording_from_its_model():
    for stones, model in MODELS.items():
        answer = reject([ReasonCode.NO_STONE], model)
        assert ("stone" in answer.reasons[0].message) == stones
        assert ("stone" in advise_on_region(answer, model).reasons[0].message) == stones
