"""From a workbook or a CSV file to the stones of each procedure, and the label that follows from them."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lithoscope.errors import UsageError
from lithoscope.io.dates import Order, find_order, read_date
from lithoscope.io.spelling import bare, fold, tidy
from lithoscope.io.terminal import warn
from lithoscope.stones import component_of, lineage, pool_subtypes
from lithoscope_training.data.samples import is_missing, some
from lithoscope_training.data.sheets import NOT_COMPUTED, Sheet, read_sheets
from lithoscope_training.errors import DataError
from lithoscope_training.laboratory import composition as words
from lithoscope_training.laboratory.columns import (
    HEADINGS,
    TOTAL,
    Columns,
    Header,
    assign_columns,
    find_header,
)
from lithoscope_training.laboratory.composition import MIXED, UNKNOWN, Composition, Part, UnreadableError
from lithoscope_training.laboratory.glossary import GLOSSARY, Glossary
from lithoscope_training.laboratory.matching import Matcher, MatchError, Procedure, id_key

Side = Literal["left", "right"]
_SIDES: dict[str, Side] = {
    **dict.fromkeys(("l", "lt", "left", "g", "gauche", "li", "links", "i", "izq", "izquierdo"), "left"),
    **dict.fromkeys(("r", "rt", "right", "d", "droit", "droite", "re", "rechts", "der", "derecho"), "right"),
}
_DITTO = re.compile(r"[-–—\"″〃”]?|''|ditto|idem|dito|same|(see|as|same as) above")
_PERCENT = re.compile(r"%|percent|pct", re.IGNORECASE)
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
# The first two count in any cell, since they are often typed as a comment.
_WITHDRAWN = re.compile(
    r"^(void(ed)?|excluded?|error|rejected)$|\b(in[\W_]error|erroneous|cancell?ed|withdrawn|retracted|invalid"
    r"|superseded|deleted|disregard|do not use|wrong (patient|sample|specimen)|mislabell?ed|preliminary"
    r"|provisional|annulee?|erreur|provisoire|storniert|ungultig|vorlaufig|anulad[oa]|preliminar)\b"
)
_CORRECTED = re.compile(r"\b(corrected|correction|amended|revised|corrigee?|korrigiert|corregid[oa])\b")
_FINAL = re.compile(
    r"(f|final(i[sz]ed)?|completed?|verified|validated|authori[sz]ed|reported|ok|valide|definiti(f|vo)|endbefund"
    r"|freigegeben|validado|ignore)?( report| result)?\.?"
)
_MEANINGS = {  # beside the names of stones
    "column": (*HEADINGS, "composition", "share", "other", "ignore"),
    "word": ("final", "corrected", "withdrawn", "yes", "no", "other", "ignore"),
}


@dataclass(frozen=True)
class LabStone:
    row: int
    procedure: str
    accession: str | None
    patient: str | None
    date: datetime.date | None
    composition: Composition
    side: Side | None = None
    reported: datetime.date | None = None  # when the laboratory gave its result
    endoscope: str | None = None
    guess: str | None = None  # the main component, as the surgeon saw it


class RowProblem(NamedTuple):
    row: int
    procedure: str | None
    cause: str  # it names the row, and quotes no cell


@dataclass
class _Row:
    number: int
    place: str  # "Row 7", or "Row 7 of sheet 2"
    header: Header
    procedure: str | None = None
    accession: str | None = None
    patient: str | None = None
    date: datetime.date | None = None
    side: Side | None = None
    reported: datetime.date | None = None
    endoscope: str | None = None
    guess: str | None = None
    parts: list[Part] = field(default_factory=list)
    corrected: bool = False
    fault: str | None = None


class Laboratory:
    """A procedure with a row that cannot be used has no stones, since that row may be of another type."""

    def __init__(self, rows: list[_Row]) -> None:
        procedures: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            if row.procedure:
                procedures[id_key(row.procedure)].append(row)
        stones = {key: _stones(own) for key, own in procedures.items()}
        # Beside whewellite and weddellite, "calcium oxalate" would be a class that overlaps both.
        mains = [(row, _main_component(stone)) for found in stones.values() for row, stone in found]
        vague = {wider for _, main in mains for wider in lineage(main)[1:]}
        for row in (row for row, main in mains if main in vague):
            row.fault = "does not say which calcium oxalate or phosphate it is, as other rows do"
        self.problems = [RowProblem(r.number, r.procedure, f"{r.place} {r.fault}.") for r in rows if r.fault]
        self._causes = {id_key(p.procedure or ""): p.cause for p in reversed(self.problems)}
        self._stones = {
            key: [s for _, s in found] for key, found in stones.items() if key not in self._causes
        }
        self._matcher = Matcher({key: _identity(own) for key, own in procedures.items()})
        self.stones = [stone for found in self._stones.values() for stone in found]

    def stones_of(self, procedure: str) -> list[LabStone]:
        return self._stones[id_key(procedure)]

    def match(self, name: str) -> list[LabStone]:
        """The stones of the procedure whose number or accession number `name` holds, if there is one.

        Raises `MatchError` if the name is ambiguous, or if the procedure has no result that can be used.
        """
        if (key := self._matcher.find(name)) is None:
            return []
        if key in self._causes:
            raise MatchError(self._causes[key])
        return self._stones[key]


def procedure_label(stones: Iterable[LabStone], purity: float = 0.8) -> str:
    """The type of all of a procedure's stones, or `MIXED` if one is below `purity` or their types differ."""
    if not 0.5 < purity <= 1:
        raise UsageError("The purity must be above 50% and at most 100%.")
    labels = set(pool_subtypes({_stone_label(stone.composition, purity) for stone in stones}).values())
    return labels.pop() if len(labels) == 1 else MIXED


def stones_of_side(stones: list[LabStone], side: str, purity: float) -> list[LabStone]:
    """Those of a procedure that stand for this side: its own, or all if they have no side and one type."""
    if all(stone.side for stone in stones):
        return [stone for stone in stones if stone.side == side]
    alike = len(stones) > 1 and not any(s.side for s in stones) and procedure_label(stones, purity) != MIXED
    return stones if side and alike else []


def composition_text(stones: Iterable[LabStone]) -> str:
    """As `COM 70%+CA 30%`, with ` / ` between stones."""
    return " / ".join(
        "+".join(
            f"{label} {100 * share:g}%" if share else label for label, share in stone.composition.items()
        )
        for stone in stones
    )


def _stone_label(composition: Composition, purity: float) -> str:
    """A stone with two subtypes of one component is mixed, as the laboratory saw two kinds in it."""
    pooled = pool_subtypes(composition)
    shares: dict[str, float] = defaultdict(float)
    for label, share in composition.items():
        shares[pooled[label]] += share or 0
    main = max(shares, key=shares.__getitem__)
    unmeasured = len(shares) == 1 and None in composition.values()
    return main if main != UNKNOWN and (unmeasured or round(shares[main], 6) >= purity) else MIXED


def _main_component(stone: LabStone) -> str:
    """The component with the largest share, or the first that is named."""
    return component_of(max(stone.composition, key=lambda label: stone.composition[label] or 0))


def read_laboratory(
    path: Path, columns: Columns | None = None, cohort: Path | None = None, *, prepare: bool = False
) -> Laboratory:
    """With `prepare`, the glossary gets a line for each new column, and for each word that is not known.

    Raises a `DataError` if the columns cannot be told. It prints its warnings.
    """
    columns = columns or Columns()
    if columns.glossary and not prepare and not columns.glossary.is_file():
        raise DataError([f"There is no glossary {columns.glossary}."])
    glossary = Glossary(columns.glossary or (cohort / GLOSSARY if cohort else None))
    for line, kind, meaning in glossary.entries:
        names_stones = words.read_name(meaning, Glossary()) or (
            kind == "word" and not words.unknown_words(meaning, Glossary())
        )
        if meaning not in _MEANINGS[kind] and not names_stones:
            choices = ", ".join(_MEANINGS[kind])
            raise DataError([f"{glossary.path}, line {line}: a {kind} means a stone, or one of {choices}."])
    try:
        rows = list(_read_sheets(path, columns, glossary))
    finally:
        if prepare:
            glossary.save()
    if not rows:
        raise DataError([f"{path} has no row under its header."])
    return Laboratory(rows)


def _read_sheets(path: Path, columns: Columns, glossary: Glossary) -> Iterator[_Row]:
    """Every sheet that holds results. Messages give its number, as its name may be a patient's."""
    sheets = dict(enumerate(read_sheets(path), 1))
    is_csv = not any(sheet.name for sheet in sheets.values())
    numbers = {str(n): n for n in sheets} | {fold(sheet.name or ""): n for n, sheet in sheets.items()}
    chosen = {numbers.get(fold(name)) for name in columns.sheet if not is_csv}
    if None in chosen:
        raise DataError([f"--sheet must be a sheet's name in {path.name}, or a number up to {len(sheets)}."])
    headers = {
        n: find_header(rows, columns, glossary)
        for n, sheet in sheets.items()
        if (n in chosen or not chosen) and (rows := [row for row in sheet.rows if any(row[1])])
    }
    if is_csv and headers:  # the separator that gives the most columns counts
        headers = dict([max(headers.items(), key=lambda pair: (pair[1].is_sure, len(pair[1].names)))])
    faults = []
    for n, header in list(headers.items()):
        try:
            assign_columns(header, columns, path.name if is_csv else f"{path.name}, sheet {n}")
        except DataError as error:
            faults += error.problems
            del headers[n]
        uses = dict.fromkeys(header.results, "share") | dict.fromkeys(header.texts, "composition")
        uses |= header.components | {index: role for role, index in header.roles.items()}
        for index, names in enumerate(header.names if header.rows and header.names[1:] else []):
            glossary.ask("column", names[-1], f"Read as: {uses.get(index, 'nothing')}")
    if not headers or (faults and chosen):
        raise DataError(faults or [f"{path} is empty."])
    if faults:
        warn(" ".join(["A sheet was not read.", *faults]))
    for n, header in headers.items():
        yield from _read_rows(header, sheets[n], columns.date_order, f" of sheet {n}" * (len(headers) > 1))
        for note in header.notes:
            warn(note)


def _read_rows(header: Header, sheet: Sheet, order: Order | None, of_sheet: str) -> list[_Row]:
    rows: list[_Row] = []
    dates: list[str] = []
    reports: list[str] = []
    unread_guesses: list[int] = []
    width, usual = len(header.names), Counter(len(cells) for _, cells in header.rows).most_common(1)
    for number, cells in _results(header):
        typed = {role: _value(cells[index]) for role, index in header.roles.items()}
        given = {role: text for role, text in typed.items() if id_key(text) and not is_missing(text)}
        row, date = _Row(number, f"Row {number}{of_sheet}", header), given.get("date", "")
        row.accession, row.patient = given.get("accession"), given.get("patient")
        row.procedure, row.side = (
            given.get("procedure", row.accession),
            _SIDES.get(id_key(given.get("side", ""))),
        )
        row.endoscope, row.guess = given.get("endoscope"), header.guess(given.get("guess", ""))
        unread_guesses += [number] * ("guess" in given and not row.guess)
        if rows and date in ("", dates[-1]) and _continues(typed, above := rows[-1]):
            row.procedure, row.accession, row.patient = above.procedure, above.accession, above.patient
            date = dates[-1]
        try:
            if number in sheet.marks:
                raise UnreadableError(f"{sheet.marks[number]}. Delete it, or make it an ordinary row")
            if sheet.separator and (any(cells[width:]) or len(cells) > max(width, usual[0][0])):
                raise UnreadableError("has more cells than the header. Quote a cell with a separator")
            row.corrected = _is_correction(header, cells, typed.get("status", ""))
            if any(cells[index] == NOT_COMPUTED for index in (*header.roles.values(), *header.results)):
                raise UnreadableError("has a formula with no stored result. Open the workbook, and save it")
            if not row.procedure:
                raise UnreadableError("has no procedure number")
            if any(_ROUNDED.fullmatch(text or "") for text in (row.procedure, row.accession, row.patient)):
                raise UnreadableError("has a number that was rounded. Format its column as text")
            row.parts = _parts(header, cells, given.get("unit", "%"))
        except UnreadableError as error:
            row.fault = str(error)
        rows.append(row)
        dates.append(date)
        reports.append("" if row.fault else given.get("reported", ""))
    fractions = words.are_fractions(part for row in rows for part in row.parts)
    for row in rows:
        row.parts = words.in_shares(row.parts, fractions=fractions)
    advice = "If the day and the month could be either way round, give --date-order dmy or mdy."
    for role, what, column in (("date", "date", dates), ("reported", "date of the report", reports)):
        own_order, undated = order or find_order(column) or find_order(dates + reports), []
        for row, cell in zip(rows, column, strict=True):
            if len(found := read_date(cell, own_order)) == 1:
                setattr(row, role, found.pop())
            elif cell:
                undated.append(row.number)
        if undated:
            header.notes.append(f"No {what} was read in row {some(undated)}{of_sheet}. {advice}")
    if unread_guesses:
        header.notes.append(
            f"The surgeon's guess in row {some(unread_guesses)}{of_sheet} names no known type."
        )
    return rows


def _continues(typed: dict[str, str], above: _Row) -> bool:
    """A row whose number is left empty belongs to the procedure above, unless something differs."""
    pairs = ((typed.get("patient"), above.patient), (typed.get("accession"), above.accession))
    return not typed.get("procedure") and all(not a or id_key(a) == id_key(b or "") for a, b in pairs)


def _is_correction(header: Header, cells: list[str], status: str) -> bool:
    """Raises an `UnreadableError` unless the row's result is final."""
    glossary = header.glossary
    # A tick under a heading such as "Cancelled" says the same as the word.
    texts = [
        names[0] if words.is_tick(cell) else cell for names, cell in zip(header.names, cells, strict=False)
    ]
    texts = [text for index, text in enumerate(texts) if text and header.said.get(index) != "ignore"]
    remarks = [bare(glossary.meaning("word", text) or text) for text in texts]
    remarks += [meaning for text in texts for meaning in glossary.within(text)]
    if any(map(_WITHDRAWN.search, remarks)):
        raise UnreadableError("is marked as withdrawn or not final. If another row replaces it, delete it")
    if not _FINAL.fullmatch(_CORRECTED.sub("ok", bare(glossary.meaning("word", status) or status))):
        glossary.ask("word", status, "A status: final, corrected or withdrawn?")
        raise UnreadableError("has a status that is not known. Say what it means in the glossary")
    return any(map(_CORRECTED.search, remarks))


def _results(header: Header) -> Iterator[tuple[int, list[str]]]:
    """Without totals, footnotes and repeats of the header."""
    numbers = [index for role, index in header.roles.items() if role in ("procedure", "accession")]
    results = header.results
    for number, cells in header.rows:
        cells = cells + [""] * (len(header.names) - len(cells))
        numbered = any(re.search(r"\d", cells[i]) and not TOTAL.match(bare(cells[i])) for i in numbers)
        if not any(cells[index] for index in results):
            alone = sum(map(bool, cells)) == 1 and len(" ".join(cells).split()) > 2
            if numbered and not alone:
                yield number, cells
        elif numbered or not (
            any(TOTAL.match(bare(cell)) for cell in cells)
            or any(cells[index] and cells[index] == header.names[index][0] for index in results + numbers)
        ):
            yield number, cells


def _value(cell: str) -> str:
    """A number as it was before a spreadsheet made it a float. A ditto mark is as good as no text."""
    text = re.sub(r"^(\d+)[.,]0$", r"\1", tidy(cell))
    return "" if _DITTO.fullmatch(text.lower()) else text.removeprefix("'")


def _parts(header: Header, cells: list[str], unit: str) -> list[Part]:
    glossary = header.glossary

    def amount(cell: str) -> words.Amount | None:
        try:
            return words.read_amount(glossary.meaning("word", cell) or cell)
        except UnreadableError:
            if words.is_pending(cell):
                raise UnreadableError("has no result yet") from None
            if not re.search(r"\d", cell):
                glossary.ask("word", cell, "In place of a share: yes, no, or a percentage?")
            raise

    parts = [Part(label, amount(cells[index])) for index, label in header.components.items()]
    if all(words.is_pending(cells[i]) for i in header.texts) and all(
        p.amount == words.Amount(0) for p in parts
    ):
        raise UnreadableError("has no result yet")
    for index, beside in header.texts.items():
        text, share = cells[index], "" if beside is None else cells[beside]
        if glossary.meaning("word", text) == "ignore":  # such as a row with the stone's weight
            continue
        text = "" if words.is_absent(text) else text
        for word in words.unknown_words(text, glossary):
            glossary.ask("word", word, f"As in: {text[:200]}")
        found = words.read_text(text, glossary)
        if beside is not None and len(header.texts) == 1 and not (share and _PERCENT.search(unit)):
            raise UnreadableError("names a component, but gives no percentage of it")
        if share and (len(header.texts) == 1 or not is_missing(share) or not words.is_absent(share)):
            if len(found) > 1 or any(part.amount for part in found):
                raise UnreadableError("does not show which share belongs to which component")
            found = [Part(found[0].label if found else UNKNOWN, amount(share))]
        parts += found
    return parts


def _identity(rows: list[_Row]) -> Procedure:
    numbers = [number for row in rows for number in (row.procedure, row.accession) if number]
    patient = next((row.patient for row in rows if row.patient), None)
    return Procedure(numbers, patient, next((row.date for row in rows if row.date), None))


def _stones(rows: list[_Row]) -> list[tuple[_Row, LabStone]]:
    """The stones in one procedure's rows, each with its first row. A row that gives none gets a fault."""
    numbers, patient, date = _identity(rows)
    accession = next((row.accession for row in rows if row.accession), None)
    joined: list[tuple[_Row, list[Part]]] = []
    for row in (row for row in rows if not row.fault):
        # Where each component has a row, rows are one stone until they reach 100%.
        both = (joined[-1][1] if joined else []) + row.parts
        measured = {part.label for part in both if part.amount}
        is_rest = (
            not row.header.components
            and len(measured) == len(both)
            and words.total(both) <= 1 + words.ROUNDING
        )
        if "patient" in row.header.roles and not patient:
            row.fault = "has no patient, who might then be used both to train a model and to test it"
        elif row.patient and id_key(row.patient) != id_key(patient or ""):
            row.fault = "gives its procedure another patient than an earlier row does"
        elif joined and is_rest and row.side in (None, joined[-1][0].side):
            joined[-1] = joined[-1][0], both
        elif row.parts:
            joined.append((row, row.parts))
    if not joined and not any(row.fault for row in rows):
        rows[0].fault = "has no result yet"
    stones = []
    for row, parts in joined:
        try:
            found = words.compose(parts)
        except UnreadableError as error:
            row.fault = str(error)
            continue
        same_side = [other for other in rows if other.side in (None, row.side)]
        stone = LabStone(
            row.number,
            numbers[0],
            row.accession or accession,
            patient,
            date,
            found,
            row.side,
            reported=row.reported or min((other.reported for other in rows if other.reported), default=None),
            endoscope=row.endoscope or next((other.endoscope for other in rows if other.endoscope), None),
            guess=row.guess or next((other.guess for other in same_side if other.guess), None),
        )
        stones.append((row, stone))
    if (corrected := [row for row in rows if row.corrected and not row.fault]) and any(
        stone.composition != stones[0][1].composition for _, stone in stones
    ):
        corrected[
            0
        ].fault = "corrects a result, and other rows differ from it. Delete the row that it replaces"
    return stones
