"""Make ``import ryu`` and ``import os_ken`` both mean the framework that runs, so that either kind of app runs."""

import importlib
import importlib.abc
import importlib.util
import os
import socket
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from hbdlab.controllers.frameworks import green_threads

_RENAMED = {"base.app_manager": ("RyuApp", "OSKenApp"), "exception": ("RyuException", "OSKenException")}
_BACKLOG = 4096
"""Every switch connects at once, and one that finds the queue full waits a second before it tries again."""


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the real package's own modules under the other name, so that classes and registries are shared."""

    def __init__(self, alias: str, real: str) -> None:
        self._alias, self._real = alias, real

    def _real_name(self, name: str) -> str:
        return self._real + name.removeprefix(self._alias)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] == self._alias and importlib.util.find_spec(self._real_name(name)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real_name(module.__name__))


def load_framework(framework: str) -> None:
    """Import os-ken or Ryu, and make it answer to both names. Call it before anything imports either."""
    real, alias = ("ryu", "os_ken") if framework == "ryu" else ("os_ken", "ryu")
    if framework == "ryu":
        warnings.filterwarnings("ignore", message=r"\s*Eventlet is deprecated")
        import eventlet.wsgi

        # Ryu 4.34 imports this name, which eventlet has dropped.
        vars(eventlet.wsgi).setdefault("ALREADY_HANDLED", object())
        importlib.import_module("ryu.lib.hub").patch(thread=False)
    else:
        os.environ["OSKEN_HUB_TYPE"] = "native"
        green_threads.install(importlib.import_module("os_ken.lib.hub"))
    sys.meta_path.insert(0, _Alias(alias, real))
    for module, (in_ryu, in_os_ken) in _RENAMED.items():
        members = vars(importlib.import_module(f"{real}.{module}"))
        members[in_ryu] = members[in_os_ken] = members.get(in_ryu) or members[in_os_ken]
    importlib.import_module(f"{real}.controller.ofp_handler")


def listen(port: int) -> socket.socket:
    return socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)


def serve_from(framework: str, listener: socket.socket) -> None:
    """Have the framework take its switches from ``listener``, once its apps have started."""
    from os_ken.controller import controller
    from os_ken.lib import hub

    def serve(_: object) -> None:
        if framework != "ryu":
            from hbdlab.controllers.frameworks.socket_loop import serve

            serve(listener)
        while True:
            hub.spawn(controller.datapath_connection_factory, *listener.accept())

    # With no port of its own, the framework would also listen on the two standard ones.
    controller.CONF.set_override("ofp_tcp_listen_port", listener.getsockname()[1])
    controller.OpenFlowController.__call__ = serve
