"""Find a sheet's header, and decide what each column holds: by the flags, the glossary, or its heading."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, zip_longest
from pathlib import Path

from cyclopts import Parameter

from lithoscope.io.dates import Order, readings
from lithoscope.io.spelling import bare
from lithoscope_training.data.samples import some
from lithoscope_training.data.sheets import Rows, column_letter
from lithoscope_training.errors import DataError
from lithoscope_training.laboratory.composition import (
    ROUNDING,
    UNKNOWN,
    Amount,
    Part,
    UnreadableError,
    is_absent,
    is_pending,
    is_tick,
    read_amount,
    read_name,
    read_text,
)
from lithoscope_training.laboratory.glossary import Glossary


@Parameter(name="*", group="The laboratory's sheet", negative=())
@dataclass(frozen=True, kw_only=True)
class Columns:
    """A column goes by its heading or its letter."""

    procedure_column: str | None = None
    """The heading or letter of the column with the procedure's number."""
    accession_column: str | None = None
    """The column with the accession number."""
    patient_column: str | None = None
    """The column with the patient's number or name."""
    date_column: str | None = None
    """The column with the procedure's date."""
    side_column: str | None = None
    """The column that says left or right."""
    reported_column: str | None = None
    """The column with the date on which the laboratory reported its result."""
    endoscope_column: str | None = None
    """The column that names the endoscope."""
    guess_column: str | None = None
    """The column with the surgeon's guess of the type."""
    composition_column: tuple[str, ...] = ()
    """A column with the composition. Repeat it if there are several."""
    sheet: tuple[str, ...] = ()
    """A sheet to read, by name or number. By default, all that have results."""
    date_order: Order | None = None
    """Whether 01/02/2025 has the day or the month first."""
    glossary: Path | None = None
    """The file that says what the sheet's words and columns mean. By default, the cohort's glossary.csv."""


_ID = r"(id|identifier|identifiant|no|nr|n|num|number|numero|nummer|code|ref)(d[eu]l?|dela)?"
_PROCEDURE = (
    r"(procedure|proc|operation|op|surgery|intervention|eingriffs?|procedimiento|intervencion|cirugia)"
)
_CASE = r"(case|cas|fall|caso|exam|examination|examen)"
_PATIENT = r"(patient|patienten|paciente|pat|pt|subject)"
_DATE = r"(date|datum|fecha)(of|de|du|del|dela|der|des)?"
_REPORT = (
    r"((lab|laboratory|labo|labor|final|stone)?(report(ed)?|results?|resulted|resultats?|resultados?|informe)"
    r"|(compte)?rendu|befund(ung|et)?|ergebnis|(re)?(issued?|released?)|authori[sz](ed|ation)|verified"
    r"|validat(ed|ion)|signedout|freigabe|lab|laboratory)"
)
_ANALYSIS = r"(lab|stone)?(analy[sz](is|ed|en?)|analisis|ftir)"
_SURGEON = r"(surgeon|urologist|operator|endoscopist|chirurgien|urologue|operateur|urologe|cirujano|urologo)"
_OPINION = (
    r"(guess|impression|impresion|opinion|prediction|estimate|assessment|diagnos(is|tic|tico|e)|call|avis"
    r"|einschatzung|schatzung|vermutung|recognition|reconnaissance|type|typ|tipo|composition)"
)
_BY_EYE = r"(visual|visuel|endoscopic|endoskopisch|endoscopique|intraop|clinical|suspected|presumed)"
_SCOPE = r"(flexible|flexi)?(endo|uretero|ureteroreno|uretro|nephro)?s[ck]op(e|io)?"
# As `heading_key` spells them. An earlier pattern wins.
HEADINGS = {
    "procedure": [
        rf"{_ID}{_PROCEDURE}|{_PROCEDURE}{_ID}",
        _PROCEDURE,
        rf"({_ID})?{_CASE}({_ID})?",
    ],
    "accession": [rf"({_ID})?(dicom|pacs)?(accession|acc|acceso|auftrags?|zugangs)({_ID})?"],
    "patient": [
        rf"{_ID}{_PATIENT}|({_PATIENT}|hospital|nhs|medicalrecord){_ID}|({_ID})?(mrn|pid|ipp|nip|nhc)",
        _PATIENT,
        rf"{_PATIENT}?(name|surname|lastname|nom|nachname|apellidos?)(du|del)?{_PATIENT}?",
    ],
    "side": [r"(stone)?(side|laterality|cote|lateralite|seite|lado|lateralidad)"],
    "reported": [
        rf"{_DATE}{_REPORT}(received|available|issued)?|{_REPORT}(received)?({_DATE}|on|at|am|le)(time)?"
        r"|(reported|resulted)",
        rf"{_DATE}{_ANALYSIS}|{_ANALYSIS}({_DATE}|on)",
    ],
    "date": [
        rf"{_DATE}({_PROCEDURE}|{_CASE})|({_PROCEDURE}|{_CASE}){_DATE}",
        _DATE,
        r"(?!.*(birth|naissance|geb|nacimiento)).*(date|datum|fecha).*|collected|received",
    ],
    "endoscope": [
        rf"{_SCOPE}(name|used|utilise|model|modell|modele|type|typ)?|(type|model|modele|tipo)(of|de)?{_SCOPE}",
        rf"{_SCOPE}(serial)?({_ID})?|{_ID}{_SCOPE}",
    ],
    "guess": [
        rf".*({_SURGEON}.*{_OPINION}|{_OPINION}.*({_SURGEON}|{_BY_EYE})|{_BY_EYE}.*{_OPINION}).*"
        r"|.*(guess|verdacht|sospecha).*|esr",
        rf"{_SURGEON}s?",
    ],
    "status": [
        r"(results?|report|test|lab|analysis|observation|befund)?(status|statut|estado)((du|del)res.*)?"
    ],
    "unit": [r"(result)?(units?|unite|einheit|unidad(es)?|uom)"],
}
_RESULT = re.compile(
    r".*(composition|composicion|zusammensetzung|result|ergebnis|befund|analy[sz]|analisis|ftir|spectro"
    r"|morpho|morfo|daudon|type|typ$|tipo|steinart|mineral).*|stones?|calcul(us|o)?|stein"
)
_COMPONENT = re.compile(
    r".*(component|composant|komponente|constitu[ae]nt|bestandteil).*|(main|major|minor|primary|secondary)"
    r"|(stone)?(comp|composition|mineral|(sub)?type?|tipo)\d|(minor|secondary|second|third)(mineral|(sub)?type)"
)
_SHARE = re.compile(
    r".*(percent|pct|pourcent|prozent|porcent|anteil|share|proportion|amount).*|\d?"
    r"|(result)?(value|valeur|valor|wert)|results?|resultat|resultado|ergebnis"
)
_HEDGE = re.compile(
    r"\?|\b(prob(abl[ey](ment)?)?|likely|possibl[ey]|maybe|mainly|mostly|mixed|wahrscheinlich|eher)\b\.?",
    re.I,
)
_COUNT = re.compile(r"(number|count|nombre|anzahl|numero).*")
_OTHER = re.compile(r"(others?|autres?|sonstiges?|andere|otros?|misc|unknown|unidentified).*")
TOTAL = re.compile(
    r"(grand|sub)?(totals?|totaux|sum|summe|gesamt|somme|suma|mean|average|median|moyenne|mittelwert|media"
    r"|promedio|count)\b.*"
)
_KNOWN = re.compile(
    "|".join([*(p for ps in HEADINGS.values() for p in ps), _RESULT.pattern, _COMPONENT.pattern])
)
_NUMBER = re.compile("|".join(HEADINGS["procedure"] + HEADINGS["accession"]))
_TITLE_ROWS = 50
_LONGEST_HEADING = 80
_SAMPLE = 200  # different values of a column, by which its content is judged


def heading_key(text: str) -> str:
    """Letters and digits only. "N° d'intervention" and "Case #" spell a number's sign as others do."""
    words = re.sub(r"\b[dl]['’]", "", bare(text)).replace("#", "no")
    return re.sub(r"[\W_]", "", words)


@dataclass
class Header:
    rows: Rows  # those under it
    names: list[list[str]]  # each column's headings: in a header of two rows, the lower and both together
    glossary: Glossary
    is_sure: bool = True  # or else the row may be a patient's, and no message may quote it
    roles: dict[str, int] = field(default_factory=dict)  # where the columns of `HEADINGS` are
    components: dict[int, str] = field(default_factory=dict)  # a column of shares, to its label
    texts: dict[int, int | None] = field(default_factory=dict)  # a column of words, to that of its shares
    notes: list[str] = field(default_factory=list)
    _values: dict[int, list[str]] = field(default_factory=dict)

    @property
    def results(self) -> list[int]:
        return [*self.components, *self.texts, *(i for i in self.texts.values() if i is not None)]

    def show(self, columns: set[int]) -> str:
        return some(column_letter(i) + f" ('{self.names[i][-1]}')" * self.is_sure for i in sorted(columns))

    def values(self, index: int) -> list[str]:
        if index not in self._values:
            cells = list(dict.fromkeys(cells[index] for _, cells in self.rows if cells[index : index + 1]))
            said = (self.glossary.meaning("word", cell) or cell for cell in cells[:_SAMPLE])
            self._values[index] = [
                cell for cell in said if not (is_pending(cell) or is_absent(cell) or cell == "0")
            ]
        return self._values[index]

    def mostly(self, columns: set[int], fits: Callable[[str], object]) -> set[int]:
        """Those of the columns in which at least half of the values fit."""
        return {
            i for i in columns if sum(map(bool, map(fits, self.values(i)))) >= max(1, len(self.values(i)) / 2)
        }

    def called(self, pattern: str | re.Pattern[str]) -> set[int]:
        return {
            index
            for index, names in enumerate(self.names)
            if any(re.fullmatch(pattern, heading_key(name)[:_LONGEST_HEADING]) for name in names if name)
        }

    @cached_property
    def said(self) -> dict[int, str]:
        """What the glossary says of the columns."""
        meanings = (self.glossary.meaning("column", names[-1]) for names in self.names)
        return {index: meaning for index, meaning in enumerate(meanings) if meaning}

    def parts(self, cell: str) -> list[Part]:
        with suppress(UnreadableError):
            return read_text(cell, self.glossary)
        return []

    def guess(self, cell: str) -> str | None:
        """The main component that a surgeon names, however doubtfully."""
        parts = self.parts(cell if self.glossary.meaning("word", cell) else _HEDGE.sub(" ", cell))
        main = max(parts, key=lambda part: part.amount.number if part.amount else 50, default=None)
        return main.label if main and main.label != UNKNOWN else None


def find_header(rows: Rows, columns: Columns, glossary: Glossary) -> Header:
    """The row, or pair of rows, with the most headings that are known. It may stand under a title."""
    flags = [flag for role in (*HEADINGS, "composition") for flag in _flags(columns, role)]
    flagged = {heading_key(flag) for flag in flags if len(flag) > 1}

    def is_heading(cell: str) -> bool:
        key = heading_key(cell)
        given = key in flagged or glossary.meaning("column", cell)
        return len(key) <= _LONGEST_HEADING and bool(
            given or _KNOWN.fullmatch(key) or read_name(cell, glossary)
        )

    def is_value(names: list[str]) -> bool:
        return bool(re.search(r"\d", names[0])) and not is_heading(names[0]) and not names[0].startswith("%")

    most, found = 1, None
    for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        # The row below is the header's second if it has headings, and no value.
        names = _two_rows(cells, rows[at + 1][1] if rows[at + 1 :] else [])
        lower = {index: each for index, each in enumerate(names) if len(each) > 1}
        headed = {index for index, each in lower.items() if "%" in each[0] or any(map(is_heading, each))}
        has_two = (
            sum(map(bool, cells)) > 1
            and any(map(is_heading, cells))
            and len(headed) >= max(1, len(lower) / 2)
            and not any(map(is_value, lower.values()))
            and not any(
                _NUMBER.fullmatch(heading_key("".join(cells[i : i + 1]))) for i in lower.keys() - headed
            )
        )
        names = names if has_two else [[cell] for cell in cells]
        known = [each for each in names if any(map(is_heading, each))]
        # A row of results may name several stones too.
        is_result = all(read_name(each[0], glossary) for each in known) and any(map(is_value, names))
        if len(known) > most and not is_result:
            most, found = len(known), Header(rows[at + 1 + has_two :], names, glossary)
    if found:
        return found
    widest = max(sum(map(bool, cells)) for _, cells in rows)
    at, first = next((at, cells) for at, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > widest / 2)
    if any(is_value([cell]) for cell in first):
        return Header(rows[at:], [[""]] * max(len(cells) for _, cells in rows), glossary, is_sure=False)
    return Header(rows[at + 1 :], [[cell] for cell in first], glossary, is_sure=False)


def _two_rows(upper: list[str], lower: list[str]) -> list[list[str]]:
    """An upper heading also stands over the empty cells to its right."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    spread: Iterable[str] = accumulate([a for a, _ in pairs], lambda last, cell: cell or last)
    return [
        [a] if b in ("", a) else [b, f"{over} {b}".strip()]
        for (a, b), over in zip(pairs, spread, strict=True)
    ]


def assign_columns(header: Header, columns: Columns, place: str) -> None:
    """Fill in what the header's columns hold. Raises a `DataError` that names the flag to give."""
    given = {
        role: {_flagged(header, flag, f"{place}: --{role}-column") for flag in _flags(columns, role)}
        or {index for index, meaning in header.said.items() if meaning == role}
        for role in (*HEADINGS, "composition", "share")
    }
    free = set(range(len(header.names))).difference(header.said, *given.values())
    for role, patterns in HEADINGS.items():
        # "Procedure" may also head the kind of operation.
        digits = re.compile(r"\d" if role in ("procedure", "accession", "date") else ".").search
        # "Surgeon" may also head a name, and "Result on" something else than a date.
        fits = {"guess": header.guess, "reported": readings}.get(role, digits)
        called = (header.called(pattern) & free for pattern in patterns)
        filled = (found if role == "status" else header.mostly(found, fits) for found in called)
        found = given[role] or next(filter(None, filled), set())
        if len(found) == 1:
            header.roles[role] = min(found)
        elif found and role in ("date", "reported", "side", "endoscope", "guess"):
            header.notes.append(f"{_doubt(header, found, role, place)} None was read.")
        elif found:
            raise DataError([_doubt(header, found, role, place)])
        free -= found
    if not header.roles.keys() & {"procedure", "accession"}:
        raise DataError([_lack("procedure", place) if header.rows else f"{place} has no row of results."])
    _find_composition(header, free - header.called(TOTAL), given["composition"], given["share"], place)
    if not header.results:
        raise DataError([_lack("composition", place) if header.rows else f"{place} has no row of results."])
    if "patient" not in header.roles:
        header.notes.append(
            f"{_lack('patient', place)} Otherwise a model may be tested on patients it knows."
        )


def _lack(role: str, place: str) -> str:
    return f"{place} has no column that is known to hold the {role}. {_advice(role)}"


def _doubt(header: Header, columns: set[int], role: str, place: str) -> str:
    return f"{place}: the columns {header.show(columns)} could each give the {role}. {_advice(role)}"


def _flags(columns: Columns, role: str) -> tuple[str, ...]:
    flags = getattr(columns, f"{role}_column", None) or ()
    return (flags,) if isinstance(flags, str) else tuple(flags)


def _advice(role: str) -> str:
    return "Name it in the glossary" + f", or with --{role}-column" * hasattr(Columns, f"{role}_column") + "."


def _flagged(header: Header, flag: str, place: str) -> int:
    typed = {index for index, names in enumerate(header.names) if flag.strip() in names}
    lettered = {index for index in range(len(header.names)) if column_letter(index) == flag.strip().upper()}
    found = typed or header.called(re.escape(heading_key(flag))) or lettered
    if len(found) != 1:
        fault = f"fits the columns {header.show(found)}" if found else "names no column"
        raise DataError([f"{place} {fault}. Give the column's heading or its letter."])
    return min(found)


def _find_composition(header: Header, free: set[int], chosen: set[int], shares: set[int], place: str) -> None:
    """What gives shares comes before what gives only names, such as a column of subtypes."""
    worded = header.mostly(free | chosen, lambda cell: any(p.label != UNKNOWN for p in header.parts(cell)))
    measured = header.mostly(worded, lambda cell: any(p.amount for p in header.parts(cell)))
    amounts = header.mostly(free | chosen, _is_amount)
    empty = {index for index in free | chosen if not header.values(index)}
    signed = {index for index in free if "%" in "".join([header.names[index][0], *header.values(index)[:1]])}
    names = {index: header.names[index] for index in (free | chosen) - worded}
    names |= {index: [meaning] for index, meaning in header.said.items()}
    named = {i: label for i in sorted(names) for n in names[i] if (label := read_name(n, header.glossary))}
    named |= {index: UNKNOWN for index, meaning in header.said.items() if meaning == "other"}
    free, results = free - named.keys(), header.called(_RESULT)
    several = len(named) > 1 or (named.keys() & signed and not worded)

    if chosen and chosen <= amounts | empty | named.keys():
        header.components = {index: named.get(index, UNKNOWN) for index in sorted(chosen)}
    elif not chosen and several and named.keys() - empty and not measured & results:
        unknown = {index for index in amounts & free if index in signed or _adds_up(header, index, *named)}
        if all(is_tick(value) for index in named for value in header.values(index)):  # they leave no gap
            unknown |= header.mostly(free, is_tick) | (header.called(_OTHER) & free - empty)
        header.components = named | dict.fromkeys(sorted(unknown), UNKNOWN)
        if unknown:
            advice = "Say in the glossary what it holds."
            header.notes.append(f"{place}: the column {header.show(unknown)} names no known stone. {advice}")
    else:
        headed = (signed | header.called(_SHARE) & free) & (amounts | empty - results)
        headed |= header.called(_COMPONENT) & free & amounts - header.called(_COUNT)
        listed = header.called(_COMPONENT) & free - headed - amounts  # "Component 1", "Minor component"
        texts = chosen - amounts or measured & results or measured or worded & (results | listed) or worded
        texts = texts or header.called(".*composition") & free - amounts - empty  # in words still unknown
        if not chosen and len(texts) > 1 and not texts <= listed:
            raise DataError([_doubt(header, texts, "composition", place)])
        texts |= listed if texts and not chosen and not measured - listed else set()
        if not texts & measured:  # beside words that have their own shares, a "%" is something else
            shares = (
                shares or chosen & amounts or headed or {i for i in amounts & free if _adds_up(header, i)}
            )
        if len(shares) == len(texts):
            header.texts = dict(zip(sorted(texts), sorted(shares), strict=True))
        elif shares and len(texts) == 1:
            raise DataError([_doubt(header, shares, "share", place)])
        else:
            header.texts = {index: index + 1 if index + 1 in shares else None for index in sorted(texts)}
        if (
            not measured
            and not shares
            and (beside := {index + 1 for index in texts & listed} & amounts & free)
        ):
            raise DataError(
                [f"{place}: say in the glossary if {header.show(beside)} is a share, or to ignore it."]
            )
        if len(texts) == 1 and not measured and not shares and (texts <= listed or amounts & free):
            header.notes.append(f"{_lack('share', place)} Otherwise a name alone counts as pure.")
    if not chosen and (unread := worded - header.texts.keys()):
        header.notes.append(f"{place}: the column {header.show(unread)} names stones too, and was not read.")


def _adds_up(header: Header, column: int, *others: int) -> bool:
    """Whether a column's numbers, with those of `others`, make 100 for most procedures, as only shares do."""
    numbers = header.roles.get("procedure", header.roles.get("accession", 0))
    sums: dict[str, list[float]] = defaultdict(list)
    procedure = ""
    for _, cells in header.rows:
        procedure = "".join(cells[numbers : numbers + 1]) or procedure
        given = ["".join(cells[index : index + 1]) for index in (column, *others)]
        amounts = [(_is_amount(cell) and read_amount(cell)) or Amount(0) for cell in given]
        if amounts[0].number:
            sums[procedure] += [amount.number for amount in amounts]
    whole = 1 if any(0 < number < 1 and max(own) <= 1 for own in sums.values() for number in own) else 100
    return sum(abs(sum(own) / whole - 1) <= ROUNDING for own in sums.values()) >= len(sums) / 2 > 0


def _is_amount(cell: str) -> bool:
    with suppress(UnreadableError):
        read_amount(cell)
        return True
    return False
