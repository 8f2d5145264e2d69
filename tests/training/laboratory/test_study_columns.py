"""What a study adds to the sheet: the date of the report, the endoscope and the surgeon's guess."""

from datetime import date

import pytest


def said(capsys):
    return " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    "headings",
    [
        "Date of surgery|Date reported|Endoscope|Surgeon's guess",
        "Date|Report date|Scope used|Surgeon",
        "DATE|RESULT DATE|SCOPE TYPE|VISUAL DIAGNOSIS",
        "Collected|Reported|Ureteroscope|Surgeon’s impression (type)",
        "op_date|date_of_analysis|scope_id|suspected_stone_type",
        "Date|Reported on|Scope serial no.|Endoscopic stone recognition",
        "Date d'intervention|Date du résultat|Urétéroscope|Avis du chirurgien",
        "OP-Datum|Befunddatum|Endoskop|Einschätzung Operateur",
        "Fecha|Fecha del informe|Endoscopio|Impresión del cirujano",
    ],
)
def test_the_columns_are_found_and_the_guess_is_never_the_result(read, headings, capsys):
    (stone,) = read([f"Case|MRN|{headings}|Result", "1|7|3.2.2025|14.2.2025|Flex-X 2|uric acid|COM"]).stones
    assert (stone.date, stone.reported) == (date(2025, 2, 3), date(2025, 2, 14))
    assert (stone.endoscope, stone.guess, stone.composition) == ("Flex-X 2", "URIC", {"COM": None})
    assert not said(capsys)


def test_a_surgeons_name_is_no_guess_and_a_flag_names_any_column(read):
    rows = ["Case|Surgeon|Back|Tool|Hunch|Result", "1|Dr Stone|2025-02-14|B|COD|COM 100%"]
    (stone,) = read(rows).stones
    assert (stone.reported, stone.endoscope, stone.guess) == (None, None, None)
    (stone,) = read(rows, reported_column="back", endoscope_column="D", guess_column="Hunch").stones
    assert (stone.reported, stone.endoscope, stone.guess) == (date(2025, 2, 14), "B", "COD")


def test_guesses_as_surgeons_type_them(read, capsys):
    typed = {
        "COM?": "COM",
        "probably Uric Acid": "URIC",
        "Ia + IIb": "Ia",
        "30% COM, 70% COD": "COD",
        "mixed: weddellite/whewellite": "COD",
        "COD with 10% CA": "COD",
        "n/a": None,
        "": None,
        "not COM": None,
    }
    stones = read(["Case|MRN|Guess|Result", *(f"{n}|7|{cell}|COM" for n, cell in enumerate(typed, 1))]).stones
    assert [stone.guess for stone in stones] == list(typed.values())
    assert said(capsys) == "Warning: The surgeon's guess in row 10 names no known type."


def test_a_date_of_report_that_may_be_either_way_round_is_not_guessed(read, capsys):
    rows = ["Case|MRN|Date reported|Result", "1|7|03/02/2025|COM", "2|8|pending|pending"]
    assert read(rows).stones[0].reported is None
    assert "No date of the report was read in row 2. If the day" in said(capsys)
    assert read(rows, date_order="mdy").stones[0].reported == date(2025, 3, 2)


def test_a_second_stone_has_its_procedures_date_and_endoscope_but_not_the_other_sides_guess(read):
    rows = ["Case|Side|Reported|Scope|Guess|Result", "1|L|2025-02-14|A|COM|COM", "1|R||||uric acid"]
    second = read(rows).stones[1]
    assert (second.reported, second.endoscope, second.guess) == (date(2025, 2, 14), "A", None)
