"""The type of a scenario's ``nics`` key. Its code is imported only for a scenario that has it."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

__all__ = ["NicsSection"]


def _read(given: Any, info: ValidationInfo) -> Any:
    from hbdlab.experiments.scenario.nics import section as nics_section

    return nics_section.NicsSection.model_validate(given, context=info.context)


if TYPE_CHECKING:
    from hbdlab.experiments.scenario.nics.section import NicsSection
else:
    NicsSection = Annotated[Any, BeforeValidator(_read)]
