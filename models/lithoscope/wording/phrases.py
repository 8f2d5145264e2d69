"""Numbers, lists and codes as a reader sees them."""

from collections.abc import Sequence

from lithoscope.result import ReasonCode, SkipCode, TrackRecord

_CODES: dict[ReasonCode | SkipCode, str] = {
    ReasonCode.GREYSCALE: "no colour",
    ReasonCode.LIGHT: "the light's colour",
    ReasonCode.OTHER_TYPE: "a rarer type",
    SkipCode.DUPLICATE: "near copy",
    ReasonCode.INCOMPLETE: "not all was read",
}


def percent(probability: float, record: TrackRecord | None) -> str:
    """A probability for people. Near 100% it shows no more certainty than the track record supports."""
    supported = (record.right + 1) / (record.of + 2) if record else 0  # Laplace's rule of succession
    most = min(99, max(90, int(100 * supported)))
    return f">{most}%" if 100 * probability > most else "<1%" if probability < 0.01 else f"{probability:.0%}"


def decimal(value: float) -> str:
    return f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")


def signed(value: float) -> str:
    return f"+{decimal(value)}" if round(value, 2) > 0 else decimal(value)


def clock(seconds: float, *, tenths: bool = False) -> str:
    """A time as a player shows it, such as 1:01 or 1:02:03."""
    whole, tenth = divmod(round(10 * seconds) if tenths else 10 * int(seconds + 0.5), 10)
    hours, minutes = divmod(whole // 60, 60)
    return f"{f'{hours}:{minutes:02d}' if hours else minutes}:{whole % 60:02d}" + f".{tenth}" * tenths


def span(start: float, end: float) -> str:
    tenths = end - start < 1
    return f"{clock(start, tenths=tenths)} to {clock(end, tenths=tenths)}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def in_brief(code: ReasonCode | SkipCode, *, stones: bool) -> str:
    """A reason in a word or two. `stones` says whether the model's classes are stones."""
    if code is ReasonCode.NO_STONE and not stones:
        return "nothing to classify"
    return _CODES.get(code, code.replace("_", " "))
