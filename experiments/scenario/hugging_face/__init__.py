"""A Hugging Face ``config.json``, turned into the keys of our own model files.

Every family of models spells its sizes in its own way, and leaves out what its code takes for granted. ``config``
flattens the file and remembers which keys were read. ``shape`` reads the sizes, with the habits in ``families``.
``leftovers`` then accounts for every other key: it is harmless, or a feature that we lack, or unknown. The last two
become the model's ``not_modelled``, so nothing is dropped in silence.
"""

from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.experiments.scenario.hugging_face.config import HubConfig
from hbdlab.experiments.scenario.hugging_face.shape import SPELLINGS, MissingSizeError, shape_keys

_MARKS = {"model_type", "architectures", "text_config", *SPELLINGS["layers"]}
_OUR_KEYS = ("name", "sequence", "global_batch", "imbalance")
"""A config lacks these, and a user may add them to it."""


def is_config(document: dict[str, Any]) -> bool:
    """A file of ours with one key in another spelling is still ours, and is told of that key."""
    return not _MARKS.isdisjoint(document) and document.keys().isdisjoint(("layers", "hidden", "base"))


def config_name(document: dict[str, Any]) -> str:
    """The last part of ``meta-llama/Llama-3.1-8B``; empty if the config does not say where it came from."""
    return str(document.get("_name_or_path") or "").strip("./ ").rpartition("/")[2]


def config_keys(document: dict[str, Any]) -> dict[str, Any]:
    # Its patterns take time to compile, and every scenario imports this module.
    from hbdlab.experiments.scenario.hugging_face.leftovers import features_not_modelled, unknown_keys

    config = HubConfig({key: value for key, value in document.items() if key not in _OUR_KEYS})
    try:
        keys = shape_keys(config)
    except MissingSizeError as error:
        features = [feature.partition(";")[0] for feature in features_not_modelled(config)]
        hint = f". It also has what is not modelled: {'; '.join(features)}" if features else ""
        raise InputError(f"{error}{hint}") from None
    keys["not_modelled"] = [*config.notes, *features_not_modelled(config), *unknown_keys(config)]
    return keys | {key: document[key] for key in _OUR_KEYS if key in document}
