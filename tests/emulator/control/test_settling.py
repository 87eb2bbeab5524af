import pytest

from hbdlab.emulator.control.settling import Settling


@pytest.mark.parametrize(
    ("still_s", "complete", "settled"), [(0.09, True, False), (0.1, True, True), (4.9, False, False), (5, False, True)]
)
def test_a_controller_that_has_lit_less_than_expected_is_given_longer(still_s, complete, settled):
    assert Settling(quiet_s=0.1, silence_s=5).is_over(still_s, lambda: complete) == settled
