"""The sizes that anydim takes, and the refusal of anything larger."""

from anydim.core.errors import AnydimError

#: Of a value, so that its square stays finite.
LARGEST = 1e150

LIMITS = {
    "labelled rows": 200_000,
    "rows to predict": 1_000_000,
    "rows to explain": 10_000,
    "inputs": 5_000,
    "labelled cells": 52_000_000,
    "outputs": 32,
    "rows in a joint sample or covariance": 5_000,
    "sampled values": 50_000_000,
    "parameters": 256,
    "objectives": 6,
    "candidates": 200_000,
    "points in a batch": 500,
    "bytes in a file": 200_000_000,
    "lines in a file": 1_250_000,
    "cells in a file": 20_000_000,
}


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise AnydimError(f"too many {what}: the limit is {LIMITS[what]:,}; split or thin the data")
