import csv
import datetime
from pathlib import Path

import pytest
from cyclopts import App
from openpyxl import Workbook

from lithoscope.stones import component_of
from lithoscope_training.errors import DataError
from lithoscope_training.laboratory import MIXED, Columns, MatchError, id_key, read_laboratory
from lithoscope_training.phantoms.department import plan_procedure, write_workbook

EXPECTED = {"1": "COM", "2": MIXED, "3": "URIC"}
LAYOUTS = {
    "percentages": ["Procedure|COM|COD|UA|Total", "1|90|10||100", "2|60|40|0|100", "3|-|n/a|100|100"],
    "fractions": ["Case No.|COM|COD|Uric acid", "1|0,9|0,1|", "2|6.0E-01|.4|", "3|||1"],
    "signs": ["Case #|% COM|COD (%)|UA, %", "1|97,5 %|<5|trace", "2|60%|40%|", "3|tr||>95"],
    "ticks": ["Procedure|COM|COD|UA|Zorbite", "1|x|||", "2|X|+||", "3|no|no|yes|no"],
    "ones": ["Procedure|COM|COD|UA", "1|1|0|0", "2|1|1|0", "3|0|0|1"],
    "an unknown column": ["Procedure|COM|UA|Zorbite", "1|90||10", "2|60||40", "3||100|"],
    "a weight": ["Procedure|COM|Weight|UA", "1|90|120|10", "2|60|8|40", "3||15|100"],
    "another percentage": ["Case|Stone|Cleared, %", "1|COM 90, CA 10|50", "2|COM 60, UA 40|100", "3|UA|90"],
    "fractions in rows": ["Case|Test|Qty", "1|COM|0.95", "|CA|0.05", "2|COM|0.6", "2|UA|0.4", "3|UA|1"],
    "a form": ["Case|Composition [COM]|Composition [Uric acid]", "1|Yes|No", "2|Yes|Yes", "3|No|Yes"],
    "check boxes": [
        "Procedure|Composition (choice=Whewellite)|Composition (choice=Uric acid)",
        *("1|Checked|Unchecked", "2|Checked|Checked", "3|Unchecked|Checked"),
    ],
    **{
        f"a row for each component, with its {heading}": [
            f"Procedure|Analyte|{heading}|Units|Age",
            *("1|COM|95|%|61", "1|CA|5|%|61", "2|COM|60|%|45", "2|COD|40|%|45"),
            *("3|UA|100|%|70", "3|Cystine|not detected|%|70"),
        ]
        for heading in ("Value", "Result", "Hodnota")
    },
    "two header rows": [
        *("Stone analysis|Date printed: 2025-03-01", "", "Procedure||Calcium oxalate||Uric acid|"),
        *("No.|Date|mono|di|anhydrous|dihydrate", "1||90|10||", "2||60|40||", "3||||50|50"),
    ],
    "a row of units": ["Procedure|COM|COD|UA", "|%|%|%", "1|90|10|", "2|60|40|", "3|||100"],
    "pairs": [
        "Procedure|Component 1|%|Component 2|%|Component 3|%",
        "1|COM|90|CA|10",
        "2|COM|60|COD|40",
        "3|UA|100",
    ],
    "shares first": [
        "Fall-Nr.|Anteil 1|Komponente 1|Anteil 2|Komponente 2",
        "1|90|COM|10|CA",
        "2|60|COM|40|COD",
        "3|100|UA",
    ],
    "main and minor": ["Procedure|Main component|Minor component", "1|COM|none", "2|COM|COD", "3|UA|-"],
    "a row for each component": [
        "Procedure|Component|Percent",
        "1|COM|90",
        "|CA|10",
        "2|COM|60",
        "3|UA|100",
        "2|COD|40",
    ],
    "several stones": [
        "Procedure|Result",
        "1|COM",
        "1|90% COM, 10% CA",
        "2|COM",
        '"|UA',
        "3|UA",
        "|uric acid",
    ],
    "totals and notes": [
        *("Procedure|COM|UA", "1|100|", "", "2|50|50", "Procedure|COM|UA", "3||100"),
        *("Total (n=3)|150|150", "Mean|50|50", "* 2 stones were lost"),
    ],
    "percentages before subtypes": [
        "Procedure|Daudon type|COM|UA",
        "1|Ia|100|",
        "2|Ia+IIIb|50|50",
        "3|IIIb||100",
    ],
    "a kind of operation": [
        "Procedure|Case|Composition|Notes",
        "URS|1|COM|left",
        "PCNL|2|COM+UA|",
        "URS|3|UA|",
    ],
    "French": ["N° d'intervention|IPP|Résultat", "1|7|Whewellite", "2|8|C1 60% + C2 40%", "3|9|Acide urique"],
    "Spanish": ["Nº de procedimiento|NHC|Composición", "1|7|whewellita", "2|8|OCM y OCD", "3|9|ácido úrico"],
}


def workbook(*sheets):
    book = Workbook()
    for rows in sheets:
        sheet = book.create_sheet("TEST PATIENT 07")
        for row in rows:
            sheet.append([cell or None for cell in row.split("|")] if isinstance(row, str) else row)
    del book["Sheet"]
    return book


@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_labels(labels, rows):
    assert labels(rows) == labels(rows, separator=";") == labels(workbook(rows)) == EXPECTED


@pytest.mark.parametrize(
    "rows",
    [
        ["Procedure|COM|COD|Zorbite", "1|x||x", "2|x||"],
        ["Procedure|COM|COD|Zorbite", "1|1|0|1", "2|1|0|0"],
        ["Procedure|COM|COD|Zorbite", "1|1||99", "2|100||"],
        ["Procedure|COM|COD|Other", "1|x||zorbite", "2|x||"],
        ["Procedure|COM|COD", "1|90|?", "2|100|"],
        ["Procedure|Composition|Other components", "1|COM|zorbite", "2|COM|"],
        ["Procedure|Composition 1|Composition 2", "1|COM|unknown", "2|COM|"],
        ["Procedure|Composition", "1|COM", "|zorbite", "2|COM"],
        ["Procedure|Composition", "1|COM", "2|COM", "01|pending"],
        ["Procedure|Composition", "1|calcium oxalate", "2|COM"],
        ["Procedure|Patient|Composition", "1|A|COM", "1|B|COM", "2|C|COM"],
        ["Procedure|Patient|Composition", "1||COM", "2|C|COM"],
        ["Procedure|Patient|Composition", "1|#N/A|COM", "2|C|COM"],
        ["Procedure|% COM|% Urate", "1||100", "2|100|"],
        ["Procedure|% COM|% COD|% Urate", "1|40||60", "2|100||"],
        ["Procedure|Analyte|Value", "1|COM|pending", "2|COM|100"],
        ["Procedure|Analyte|Value", "1|COM|100", "1|UA|", "2|COM|100"],
        ["Procedure|Analyte|Value|Units", "1|COM|85|mg", "2|COM|100|%"],
        ["Procedure|Composition|Status", "1|COM|Entered in error", "2|COM|Final"],
        ["Procedure|Composition|Result status", "1|COM|W", "2|COM|F", "2|COM|Final."],
        ["Procedure|Composition|Status", "1|COM|pending", "2|COM|"],
        ["Procedure|Composition|Status", "1|COM|Preliminary", "1|COD|Corrected", "2|COM|Corrected"],
        ["Procedure|Composition|Status", "1|COM|Final", "1|COD|Amended", "2|COM|Final", "2|COM|Amended"],
        ["Procedure|Composition", "1|COM 100%", "1|COD 100% (amended report)", "2|COM"],
        ["Procedure|Composition|Comment", "1|COM|Wrong patient, see 7", "2|COM|cystinuria excluded"],
        ["Procedure|Composition|Cancelled", "1|COM|yes", "2|COM|no"],
    ],
)
def test_a_result_that_is_in_doubt_gives_no_label(read, rows):
    found = read(rows)
    assert {stone.procedure for stone in found.stones} == {"2"}
    with pytest.raises(MatchError, match=r"^Row \d"):
        found.match("1")


@pytest.mark.parametrize("mark", [",", ".", " ", "\u202f", "’"])
def test_numbers_that_are_shown_in_thousands_keep_their_patient_and_folder(read, mark):
    rows = [f"1{mark}012|70{mark}031|left.|COM", "1013|943 476 5919|R|COM"]
    found = read(["Procedure|MRN|Side|Composition", *rows])
    assert [id_key(stone.patient) for stone in found.stones] == ["70031", "9434765919"]
    assert found.match("case 1012") == found.match("1-012") == found.stones[:1]
    assert [stone.side for stone in found.stones] == ["left", "right"]


@pytest.mark.parametrize("number", ["#N/A", "#REF!", "?", "n/a"])
def test_a_number_that_is_lacking_is_not_that_of_the_row_above(labels, number):
    rows = ["Procedure|Composition", "1|COM", f"{number}|UA", "|UA"]
    assert labels(rows) == labels(workbook(rows)) == {"1": "COM", None: "Row 4 has no procedure number."}


@pytest.mark.parametrize("heading", ["% Urate", "Urate"])
def test_a_column_of_an_unknown_component_is_named(labels, capsys, heading):
    found = labels([f"Procedure|COM|COD|{heading}", "1|90||10", "2|||100"])
    assert (found["1"], "not known" in found["2"]) == ("COM", True)
    assert f"D ('{heading}') names no known stone" in " ".join(capsys.readouterr().err.split())


def test_an_unquoted_separator_is_reported(tmp_path):
    (tmp_path / "a.csv").write_text("Procedure,Composition,Notes\n1,COM, CA,\n2,COM,\n3,UA,\n")
    assert [p.cause[:20] for p in read_laboratory(tmp_path / "a.csv").problems] == ["Row 2 has more cells"]


def test_a_workbook_is_read_as_it_shows(read):
    day = datetime.datetime(2025, 2, 1, 9, 30)
    book = workbook(
        [
            "Procedure|Patient ID|Date|Side|Composition",
            "||||COM|COD",
            [12.0, "00731", day, "Left", 0.9, 0.1],
            [None, None, None, "R", 0.01, 0.99],
            ["0013", 731, 45689, None, "=1/1", None],
            ["1.23457E+11", 9, None, None, 1, None],
        ]
    )
    sheet = book.worksheets[0]
    for merged in ("A1:A2", "B1:B2", "E1:F1", "A3:A4"):
        sheet.merge_cells(merged)
    for cell in (cell for row in sheet["E3:F6"] for cell in row):
        cell.number_format = "0%"
    found = read(book)
    assert [(s.row, s.procedure, s.patient, s.date, s.side, s.composition) for s in found.match("012")] == [
        (3, "12", "00731", day.date(), "left", {"COM": 0.9, "COD": 0.1}),
        (4, "12", "00731", day.date(), "right", {"COM": 0.01, "COD": 0.99}),
    ]
    assert ["formula" in found.problems[0].cause, "rounded" in found.problems[1].cause] == [True, True]


def test_every_sheet_with_results_is_read_and_none_is_named(labels, capsys):
    book = workbook(["Read me"], ["Procedure|Result", "1|COM", "4|"], ["Case|COM|UA", "2|50|50", "3||100"])
    assert labels(book) == EXPECTED | {"4": "Row 3 of sheet 2 has no result yet."}
    printed = " ".join(capsys.readouterr().err.split())
    assert "sheet 1 has no row" in printed
    assert "TEST PATIENT" not in printed
    assert list(labels(book, sheet=("3",))) == list(labels(book, sheet=("test patient 072",))) == ["2", "3"]


@pytest.mark.parametrize(
    ("rows", "flag", "flags"),
    [
        (
            ["Kód|Name|Výsledek", "S-77|Doe|COM"],
            "--procedure-column",
            {"procedure_column": "kod", "composition_column": ("C",)},
        ),
        (
            ["S-77|Doe|COM|CA", "S-78|Roe|COM"],
            "--procedure-column",
            {"procedure_column": "a", "composition_column": ("C", "D")},
        ),
        (["ID|Patient|Result", "S-77|Doe|COM"], "--procedure-column", {"procedure_column": "ID"}),
        (["Case|Exam|Result", "S-77|9|COM"], "--procedure-column", {"procedure_column": "Case"}),
        (["Case|MRN|NHS no|Result", "S-77|731|732|COM"], "--patient-column", {"patient_column": "MRN"}),
        (
            ["Case|Earlier type|FTIR", "S-77|UA|COM"],
            "--composition-column",
            {"composition_column": ("FTIR",)},
        ),
        (
            ["Case|Stone|Minor component", "S-77|COM|CA"],
            "--composition-column",
            {"composition_column": ("B", "C")},
        ),
    ],
)
def test_an_error_names_the_flag_that_helps_and_no_patient(read, rows, flag, flags):
    with pytest.raises(DataError, match=flag) as error:
        read(rows)
    assert not any(secret in str(error.value) for secret in ("S-77", "Doe", "731"))
    (stone,) = read(rows, **flags).match("S-77")
    assert next(iter(stone.composition)) == "COM"


def test_a_main_component_alone_is_warned_of(labels, capsys):
    assert labels(["Case|Main component", "1|COM"]) == {"1": "COM"}
    assert "counts as pure" in " ".join(capsys.readouterr().err.split())


def test_numbers_beside_a_component_are_never_passed_over(read):
    with pytest.raises(DataError, match=r"C \('Qty'\) is a share"):
        read(["Case|Main component|Qty", "1|COM|60"])


def test_the_manuals_example_gives_what_it_says(labels):
    manual = (Path(__file__).parents[3] / "docs/laboratory.md").read_text("utf-8")
    rows = csv.reader(manual.split("```")[1].splitlines()[1:])
    assert labels(rows) == {"P-012": "COM", "P-013": MIXED, "P-014": "Row 4 has no result yet."}


def test_a_flag_chooses_the_subtypes(labels):
    rows = LAYOUTS["percentages before subtypes"]
    assert labels(rows, composition_column=("daudon type",)) == {"1": "Ia", "2": MIXED, "3": "IIIb"}
    assert labels(rows, composition_column=("COM", "UA")) == EXPECTED


def test_the_columns_are_flags():
    app = App()

    @app.default
    def command(*, columns: Columns | None = None):
        pass

    flags = ["--composition-column", "B", "--composition-column", "C", "--date-order", "dmy"]
    assert app.parse_args(flags)[1].kwargs["columns"] == Columns(
        composition_column=("B", "C"), date_order="dmy"
    )


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2025-02-13",
            "2025/2/13 10:15",
            "2025-02-13T10:15:00Z",
            "20250213",
            "13.02.2025",
            "13/2/25",
            "45701",
        ),
        *(
            "2/13/2025 1:05 PM",
            "13-Feb-25",
            "Thursday, February 13th, 2025",
            "13 févr. 2025",
            "13 de febrero de 2025",
        ),
    ],
)
def test_a_date_in_any_spelling(read, text):
    assert read(["Case|Date|Result", f"1|{text}|COM"]).stones[0].date == datetime.date(2025, 2, 13)


def test_the_order_of_day_and_month_is_never_guessed(read, capsys):
    rows = ["Case|Date of birth|Date|Result", "1|13/01/1970|01/02/2025|COM"]
    assert read(rows).stones[0].date is None
    assert "--date-order" in capsys.readouterr().err
    assert read(rows, date_order="mdy").stones[0].date.month == 1
    assert read([*rows, "2||25/02/2025|COM"]).stones[0].date.month == 2
    assert read([*rows, "2||25/02/2025|COM", "3||02/25/2025|COM"]).stones[0].date is None


@pytest.mark.parametrize("seed", [0, 1])
def test_a_rendered_department_is_read_and_matched_in_full(tmp_path, seed):
    procedures = [plan_procedure(seed, index) for index in range(80)]
    write_workbook(tmp_path / "lab.xlsx", [p for p in procedures if p.analysed], seed)
    found = read_laboratory(tmp_path / "lab.xlsx")
    for p in procedures:
        shares = [{component_of(label): share / 100 for label, share in c.items()} for c in p.compositions]
        expected = [(p.number, p.patient, p.date.date(), each) for each in shares] * p.analysed
        assert [(s.procedure, s.patient, s.date, s.composition) for s in found.match(p.folder)] == expected
