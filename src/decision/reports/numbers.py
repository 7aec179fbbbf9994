"""Numbers as every report prints them."""

UNDEFINED = "–"


def percent(share: float | None, digits: int = 1) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if share is None:
        return UNDEFINED
    step = 10 ** -(digits + 2)
    if 0 < share < step / 2:
        return f"<{step:.{digits}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{digits}%}"
    return f"{share:.{digits}%}"


def stated(share: float) -> str:
    """A share that the user named, such as an error level, with all its digits."""
    return f"{100 * share:g}%"


def decimal(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z.{digits}f}"


def percent_range(interval: tuple[float, float] | None) -> str:
    return UNDEFINED if interval is None else " to ".join(map(percent, interval))


def decimal_range(interval: tuple[float, float] | None) -> str:
    return UNDEFINED if interval is None else " to ".join(map(decimal, interval))


def counted(count: int, noun: str) -> str:
    """Such as "1 case" and "1,200 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(value: float) -> str:
    """A cost, in whatever unit."""
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:z.3g}"
