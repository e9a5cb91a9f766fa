import pytest
from hard_cases import CASES


@pytest.mark.parametrize(
    ("name", "setting"),
    [(name, setting) for name, case in CASES.items() for setting in case.settings],
    ids=str,
)
def test_the_shipped_weights_pass_the_hard_cases(name, setting):
    case = CASES[name]
    assert case.low <= case.run("tables", setting) <= case.high
