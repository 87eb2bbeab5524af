"""Run one Ryu app: ``python -m hbdlab.controllers.frameworks.launcher FRAMEWORK [APP.py]``.

With no app, it runs the built-in one.

The framework is imported first. The app is loaded only when a line arrives on standard input, so a process can wait,
warm, for a restart. When that pipe closes, so does the process. The app itself finds standard input empty.
"""

import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import logging
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NoReturn

from hbdlab.controllers.frameworks.aliases import listen, load_framework, serve_from
from hbdlab.controllers.frameworks.failures import answer_stack_requests, fail, make_errors_fatal
from hbdlab.controllers.frameworks.green_threads import hold_green_threads

_OPENFLOW_1_3 = 4
_BUILTIN = "hbdlab.controllers.openflow.app"


def main(framework: str, app: str | None = None) -> NoReturn:
    answer_stack_requests(green=framework == "ryu")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    lifeline = _take_standard_input()
    gc.disable()  # Imports make many objects and no garbage.
    try:
        load_framework(framework)
        if app is None:
            importlib.import_module(_BUILTIN)
    except Exception as error:
        fail(f"could not start, because {framework} failed to import", error)
    gc.freeze()
    gc.enable()
    if not lifeline.readline():
        os._exit(0)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    make_errors_fatal()
    try:
        module = sys.modules[_BUILTIN] if app is None else _import(Path(app))
    except BaseException as error:
        fail(f"failed to import{_import_hint(error, framework)}", error)
    hold_green_threads()
    try:
        _run(framework, module, _app_class(module))
    except BaseException as error:
        fail("crashed", error)
    fail("stopped by itself")


def _take_standard_input() -> BinaryIO:
    """Move the parent's pipe to a descriptor that nothing else knows, and put the null device in its place.

    A thread reads that pipe for as long as we live. On Windows every other call on it waits behind that read, and
    numpy's libraries look at standard input while they load, as does any Python that the app starts.
    """
    lifeline = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return open(lifeline, "rb", buffering=0)


def _end_with_parent(lifeline: BinaryIO) -> None:
    lifeline.read()
    os._exit(0)


def _import(path: Path) -> ModuleType:
    if b"\0" in path.read_bytes():
        fail(f"failed to import: {path} holds null bytes, as a file saved as UTF-16 does; save it as UTF-8")
    sys.dont_write_bytecode = True  # The folder is the user's.
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    # The frameworks split a list of apps at commas, and Python a module's name at dots.
    name = path.stem.replace(".", "_").replace(",", "_")
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_app"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(path)))
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_hint(error: BaseException, framework: str) -> str:
    if framework == "ryu" or not isinstance(error, ImportError):
        return ""
    package = (error.name or "").partition(".")[0]
    if package in ("ryu", "os_ken"):
        return "; os-ken lacks some of Ryu, such as its REST server, so try --framework ryu"
    return ""


def _app_class(module: ModuleType) -> Any:
    """The app that a file defines: a class that no other there derives from; of several, the first by name."""
    from os_ken.base.app_manager import OSKenApp

    apps = [cls for _, cls in inspect.getmembers(module, inspect.isclass) if issubclass(cls, OSKenApp)]
    own = [cls for cls in apps if cls.__module__ == module.__name__]
    leaves = [cls for cls in own if not any(cls in other.__mro__[1:] for other in own)]
    if not leaves:
        fail(f"has no app class; define a subclass of RyuApp, OSKenApp or hbdlab.Controller in {module.__file__}")
    versions = getattr(leaves[0], "OFP_VERSIONS", None)
    if versions is not None and not (isinstance(versions, list | tuple | set) and _OPENFLOW_1_3 in versions):
        fail(
            f"speaks another OpenFlow version: {leaves[0].__name__}.OFP_VERSIONS is {versions!r}, and the switches "
            "speak only OpenFlow 1.3; set OFP_VERSIONS = [ofproto_v1_3.OFP_VERSION]"
        )
    return leaves[0]


def _run(framework: str, module: ModuleType, app: Any) -> None:
    from os_ken import cfg
    from os_ken.base.app_manager import AppManager
    from os_ken.controller import ofp_handler
    from os_ken.lib import hub

    wsgi = importlib.import_module("ryu.app.wsgi") if framework == "ryu" else None
    cfg.CONF(args=["--wsapi-host", "127.0.0.1"] if wsgi else [], default_config_files=[], default_config_dirs=[])
    manager = AppManager.get_instance()
    # The manager would take the module's first app class, which may be only a base of the one that is meant.
    load_app = manager.load_app
    manager.load_app = lambda name: app if name == module.__name__ else load_app(name)
    manager.load_apps([module.__name__, ofp_handler.__name__])
    contexts = manager.create_contexts()
    serve_from(framework, _listener())
    services = manager.instantiate_apps(**contexts)
    if wsgi and (rest := wsgi.start_service(manager)):
        services.append(hub.spawn(rest))
    hub.joinall(services)


def _listener() -> socket.socket:
    port = int(os.environ["HBDLAB_OPENFLOW_PORT"])
    try:
        return listen(port)
    except OSError as error:
        fail(f"could not listen on port {port}: {os.strerror(error.errno or 0)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
