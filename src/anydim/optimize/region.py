"""The part of a space that linear constraints and fixed settings leave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.stats import qmc

from anydim.core.errors import AnydimError
from anydim.optimize.space import Space

_TOLERANCE = 1e-9  # of a constraint's range over the space
_MOST_SWEEPS = 150


@dataclass(frozen=True)
class Constraint:
    """A limit on Σ weight · value. `weights` go by name; a list of names is their sum."""

    weights: Mapping[str, float] | Sequence[str]
    at_least: float | None = None
    at_most: float | None = None
    equals: float | None = None

    def __post_init__(self) -> None:
        if (self.equals is None) == (self.at_least is None and self.at_most is None):
            raise AnydimError("a constraint takes either `equals`, or `at_least` and/or `at_most`")
        if isinstance(self.weights, str) or not any(self.terms.values()):
            raise AnydimError(f"a constraint needs a list or dict of names, not {self.weights!r}")
        if not np.isfinite(list(self.terms.values())).all() or np.isnan(self.limits).any():
            raise AnydimError(f"a constraint's weights and limits must be finite: {self}")

    @property
    def terms(self) -> dict[str, float]:
        weights = self.weights
        return dict(weights) if isinstance(weights, Mapping) else dict.fromkeys(weights, 1.0)

    @property
    def limits(self) -> tuple[float, float]:
        if self.equals is not None:
            return self.equals, self.equals
        lower, upper = self.at_least, self.at_most
        return -np.inf if lower is None else lower, np.inf if upper is None else upper

    def __str__(self) -> str:
        total = " + ".join(f"{w:g} × " * (w != 1) + name for name, w in self.terms.items())
        signs = {"=": self.equals, "≥": self.at_least, "≤": self.at_most}
        limits = (f"{sign} {limit:g}" for sign, limit in signs.items() if limit is not None)
        return f"{total} {' and '.join(limits)}"


class Region:
    """Draws and repairs rows of positions. Constraints act on the values, whatever their scale."""

    def __init__(
        self, space: Space, constraints: Sequence[Constraint], fixed: Mapping[str, Any]
    ) -> None:
        self.space, self.constraints = space, constraints
        self.fixed = np.isin(np.arange(len(space.names)), [space.column(name) for name in fixed])
        self.anchor = _anchor(space, fixed)
        self.low, self.high = np.zeros((2, len(space.names)))
        for j, real in space.numeric.items():
            self.low[j], self.high[j] = real.low, real.top
        self.low[self.fixed] = self.high[self.fixed] = self._values(self.anchor[None])[
            0, self.fixed
        ]
        self.weights = np.zeros((len(constraints), len(space.names)))
        for row, constraint in zip(self.weights, constraints, strict=True):
            for name, weight in constraint.terms.items():
                if space.column(name) in space.choices:
                    raise AnydimError(f"a constraint is on numbers, and {name!r} is a choice")
                row[space.column(name)] = weight
        self.lower, self.upper = np.reshape([c.limits for c in constraints], (-1, 2)).T
        self.slack = _TOLERANCE * (np.abs(self.weights) @ np.maximum(-self.low, self.high))
        self.inside = self._any_values() if constraints else None

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """About `count` rows, spread over the region."""
        shares = qmc.LatinHypercube(len(self.fixed), seed=rng).random(count)
        parameters = zip(self.space.parameters.values(), shares.T, strict=True)
        rows = np.column_stack([parameter.spread(column) for parameter, column in parameters])
        if self.inside is None:
            return self.repair(rows)
        # Repairs end on the boundary, so some rows are drawn in towards the others.
        values = self._project(self._values(rows), self.low, self.high)
        values += (rng.permutation(values) - values) * rng.uniform(-0.3, 0.5, (count, 1)).clip(0)
        values[0] = self.inside
        rows = self.repair(self._positions(values, rows))
        return rows[self.holds(rows)]

    def repair(self, rows: np.ndarray) -> np.ndarray:
        """The rows moved into the region and onto its grids, where `holds` says that it worked."""
        rows = np.where(self.fixed, self.anchor, rows)
        low, high = (np.tile(limit, (len(rows), 1)) for limit in (self.low, self.high))
        values = self._project(self._values(rows), low, high)
        for j, real in self.space.numeric.items():
            if real.step and not self.fixed[j]:
                # One grid at a time, so that the columns still free make up for its rounding.
                low[:, j] = high[:, j] = values[:, j] = real.nearest(values[:, j])
                if self.weights[:, j].any():
                    values = self._project(values, low, high)
        return self._positions(values, rows)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        totals = np.nan_to_num(self._values(rows)) @ self.weights.T
        within = (self.lower - self.slack <= totals) & (totals <= self.upper + self.slack)
        return within.all(1) & np.isclose(rows, self.anchor, 0, 1e-9)[:, self.fixed].all(1)

    def _project(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Meet each constraint in turn by moving the columns that have room, until all are met."""
        values, reach = values.clip(low, high), np.square(self.high - self.low)
        for _ in range(_MOST_SWEEPS):
            settled = True
            for k, weights in enumerate(self.weights):
                totals = values @ weights
                push = (totals.clip(self.lower[k], self.upper[k]) - totals)[:, None] * weights
                room = np.where(push > 0, values < high, values > low) * reach
                step = push * room / (room @ np.square(weights) + 1e-300)[:, None]
                settled &= bool((np.abs(step @ weights) <= self.slack[k] / 100).all())
                values = (values + step).clip(low, high)
            if settled:
                break
        return values

    def _any_values(self) -> np.ndarray:
        """One feasible point, found exactly: a proof that there is one, however rare."""
        steps = np.zeros(len(self.fixed))
        for j, real in self.space.numeric.items():
            steps[j] = 0 if self.fixed[j] else real.step or 0
        unit, base = np.where(steps > 0, steps, self.high - self.low), self.weights @ self.low
        size = np.abs(self.weights * unit).max(1, initial=1e-300)
        limits = (self.lower - base - self.slack / 10) / size, (self.upper - base) / size
        result = milp(
            np.zeros(len(unit)),
            constraints=LinearConstraint(self.weights * unit / size[:, None], *limits),
            integrality=steps > 0,
            bounds=Bounds(0, np.round((self.high - self.low) / np.where(unit > 0, unit, 1))),
            options={"time_limit": 10},
        )
        if result.x is None:
            raise AnydimError(
                f"no point meets {'; '.join(map(str, self.constraints))} within the ranges"
                + " and fixed settings" * bool(self.fixed.any())
            )
        return self.low + unit * result.x

    def _values(self, rows: np.ndarray) -> np.ndarray:
        values = np.zeros_like(rows)
        for j, real in self.space.numeric.items():
            values[:, j] = real.values(rows[:, j])
        return values

    def _positions(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rows = rows.copy()
        for j, real in self.space.numeric.items():
            rows[:, j] = real.positions(values[:, j])
        return rows


def _anchor(space: Space, fixed: Mapping[str, Any]) -> np.ndarray:
    """A row with the fixed settings' positions. A number may be fixed outside its range."""
    for name, value in fixed.items():
        options = getattr(space.parameters[name], "options", None)
        if options is not None and value not in options:
            raise AnydimError(f"cannot fix {name!r} at {value!r}: it is {space.parameters[name]}")
    row = space.encode([space.decode(np.zeros(len(space.names))) | dict(fixed)])[0]
    if np.isnan(row).any():
        raise AnydimError(f"cannot fix {space.names[np.isnan(row).argmax()]!r} at a blank")
    return row
