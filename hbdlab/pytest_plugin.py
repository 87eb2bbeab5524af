"""The pytest plug-in: the ``hbdlab_check`` fixture. pytest loads this file in every project, so it imports little."""

import warnings
from collections.abc import Callable
from typing import Any

import pytest


@pytest.fixture
def hbdlab_check(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., dict[str, Any]]:
    """``hbdlab_check("app.py", level="basic")`` fails the test with the explanation, or returns the result.

    It takes the arguments of ``hbdlab.check``.
    """

    def run(*arguments: Any, **options: Any) -> dict[str, Any]:
        __tracebackhide__ = True
        from hbdlab.experiments.check import check
        from hbdlab.experiments.check.verdict import as_text

        result = check(*arguments, **{"out": tmp_path_factory.mktemp("hbdlab-check"), **options})
        for warning in result["warnings"]:
            warnings.warn(warning, stacklevel=2)
        if not result["passed"]:
            failed = [each for each in result.get("results", [result]) if not each["passed"]]
            pytest.fail("\n\n".join(map(as_text, failed)), pytrace=False)
        return result

    return run
