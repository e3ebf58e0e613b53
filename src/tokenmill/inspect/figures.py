"""How figures are written for people."""


def percent(share: float) -> str:
    """A share, rounded, but never to 0% or to 100%.

    >>> [percent(share) for share in (0, 0.0001, 0.375, 0.5, 0.9999)]
    ['0%', '<0.1%', '37.5%', '50%', '>99.9%']
    """
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")
