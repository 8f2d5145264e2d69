from lithoscope import LithoscopeError


class PacsError(LithoscopeError):
    """The archive cannot be reached, refuses, or does not hold what was asked for. Names no patient."""


class NothingToClassify(PacsError):
    """The study holds no endoscopic image."""
