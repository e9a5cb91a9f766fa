"""Every choice that the default model makes by the size of a context."""

from anydim.models.kernel_danp.views import VIEWS

#: The most rows that the networks look at together. They are trained on up to 400.
MOST_UNSAMPLED = 512
#: Of a larger context, the rows that the networks see, and those that give the columns' scales.
PILOT_ROWS, ROWS_FOR_SCALES = 400, 4096
#: The rows in one step of the gradient ascent, and those among which neighbours are sought.
BLOCK_ROWS, NEIGHBOUR_POOL = 192, 20_000
INDUCING_POINTS, QUERIES_AT_ONCE = 320, 256
#: In a wider table the search for a period is slow, and finds too many by chance.
MOST_COLUMNS_FOR_CYCLES = 8

_MOST_EXACT, _TILE_ROWS, _KEPT_BYTES = 640, 384, 700_000_000


def ascent_steps(rows: int) -> int:
    return min(max(rows // 64, 32), 48)


def tile_rows(rows: int) -> int:
    return _TILE_ROWS if rows > _MOST_EXACT else _MOST_EXACT


def tiles_kept(batch: int, columns: int) -> int:
    """How many solved tiles stay in memory. The rest are solved again for each prediction."""
    floats = _TILE_ROWS * (_TILE_ROWS + INDUCING_POINTS + 27 * columns) + 2 * INDUCING_POINTS**2
    return _KEPT_BYTES // (8 * VIEWS * batch * floats)
