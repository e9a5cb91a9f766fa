"""Errors and warnings that are the caller's to act on."""

from collections.abc import Hashable, Iterable


class AnydimError(ValueError):
    """Input that anydim cannot use. The message names the cause and, if there is one, the cure.

    It is a `ValueError`.

    Examples:
        >>> try:
        ...     anydim.Real(5, 1)
        ... except anydim.AnydimError as error:
        ...     print(error)
        a range needs finite ends, low first; got 5, 1
    """


class CellError(AnydimError):
    """A cell that cannot be read. `rows` are the index labels of the rows that hold it."""

    def __init__(self, message: str, rows: Iterable[Hashable] = ()) -> None:
        super().__init__(message)
        self.rows = list(rows)


class NotANumberError(CellError):
    """Text in a column of numbers."""


class UnsupportedError(AnydimError):
    """A model was asked for something that its architecture cannot do."""


class ModelFormatError(AnydimError):
    """A model folder or run folder is missing, damaged or of a newer format."""


class DivergedError(AnydimError):
    """Training gave a run of non-finite losses."""


class Notice(UserWarning):
    """A warning that the result stands, but that the caller should know how it came about.

    Examples:
        >>> import warnings
        >>> warnings.simplefilter("ignore", anydim.Notice)
    """
