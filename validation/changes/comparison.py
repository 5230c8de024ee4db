"""Say how two records of one case differ."""

import difflib
import textwrap

import numpy as np

Outcome = np.ndarray | str
Record = dict[str, Outcome]

TOLERANCE = 1e-9
_MOST_LINES = 12


def changes(
    old: Record, new: Record, tolerance: float = TOLERANCE, absolute: float = 0.0
) -> dict[str, str]:
    """Return a description for each member that moved, appeared or disappeared."""
    found = {}
    for member in old | new:
        if member not in new:
            found[member] = f"disappeared; was {_brief(old[member])}"
        elif member not in old:
            found[member] = f"appeared; is {_brief(new[member])}"
        elif change := _change(old[member], new[member], tolerance, absolute):
            found[member] = change
    return found


def _brief(outcome: Outcome) -> str:
    if isinstance(outcome, str):
        return repr(textwrap.shorten(outcome, 120))
    return f"{outcome.dtype} of shape {outcome.shape}" if outcome.ndim else repr(outcome.item())


def _change(old: Outcome, new: Outcome, tolerance: float, absolute: float) -> str | None:
    if isinstance(old, str) and isinstance(new, str):
        return None if old == new else _text_change(old, new)
    if isinstance(old, str) or isinstance(new, str) or old.shape != new.shape:
        return f"{_brief(old)} -> {_brief(new)}"
    moved = _number_change(old, new, tolerance, absolute)
    if old.dtype == new.dtype:
        return moved
    return f"{old.dtype} -> {new.dtype}" + (f"; {moved}" if moved else "")


def _text_change(old: str, new: str) -> str:
    diff = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm=""))
    lines = [line for line in diff[2:] if not line.startswith("@@")]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more lines"]
    return "\n".join(["the text differs", *lines])


def _number_change(
    old: np.ndarray, new: np.ndarray, tolerance: float, absolute: float
) -> str | None:
    a, b = old.astype(float), new.astype(float)
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
        sizes = gap / np.maximum(np.abs(a), np.abs(b))
    same = (a == b) | (np.isnan(a) & np.isnan(b)) | (gap <= absolute)
    # No tolerance excuses a change to or from NaN or an infinity.
    sizes = np.where(same, 0.0, np.where(np.isnan(sizes), np.inf, sizes))
    count = np.count_nonzero(sizes > tolerance)
    if not count:
        return None
    worst = np.unravel_index(sizes.argmax(), sizes.shape)
    change = f"{old[worst].item()!r} -> {new[worst].item()!r} (relative {sizes[worst]:.2g})"
    if not old.ndim:
        return change
    return f"{change} at {[int(index) for index in worst]}; {count} of {old.size} moved"
