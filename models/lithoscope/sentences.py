"""Say in one sentence what a prototype found, from the measured numbers alone."""

from lithoscope.result import Descriptors

_CLOSE_SECOND = 0.6  # of the leading descriptor
_NEGLIGIBLE = 0.01  # of the similarity: a smaller fall explains nothing


def describe(
    name: str, number: int, local: Descriptors, similarity: float, contribution: float, leader: str
) -> str:
    """`name` is the prototype's class, and `contribution` its effect on the class named `leader`."""
    ranked = sorted(dict(local).items(), key=lambda entry: -entry[1])
    (first, most), (second, next_most) = ranked[:2]
    if most <= _NEGLIGIBLE * abs(similarity):
        cause = "though not by hue, saturation, intensity or texture"
    elif next_most >= _CLOSE_SECOND * most:
        cause = f"mostly by {first} and {second}"
    else:
        cause = f"mostly by {first}"
    effect = f"adds {contribution:.2f} to" if contribution >= 0 else f"takes {-contribution:.2f} from"
    return (
        f"This region is the closest match to {name} reference {number}, {cause}; "
        f"it {effect} the score for {leader}."
    )
