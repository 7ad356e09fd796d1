"""Finds what TARGET names."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adtransform.api import Derivative
from adtransform.origins import is_library_file


class CommandError(Exception):
    """A mistake that the user can put right. The message is all that they see."""


@dataclass
class Target:
    module: types.ModuleType
    functions: dict[str, Any]  # by the name that each has there
    origin: str  # without folders, so that it is the same wherever the command runs


def suggestion(wanted: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(wanted, list(known), n=3)
    return f"; did you mean {' or '.join(near)}?" if near else ""


@contextlib.contextmanager
def running_user_code(activity: str) -> Iterator[None]:
    """What it prints must not mix with the output, and what it raises is told in brief."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except CommandError:
        raise
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}" if error.lineno else activity
        text = f"\n    {error.text.strip()}" if error.text else ""
        raise CommandError(f"{where}: {type(error).__name__}: {error.msg}{text}") from None
    except SystemExit:
        advice = 'put its script under `if __name__ == "__main__":`'
        raise CommandError(f"{activity} ended the program; {advice}") from None
    except Exception as error:
        raise CommandError(f"{activity} raised {described(error)}") from None


def described(error: BaseException) -> str:
    """Its class and message, and the last of the user's lines that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.line and not is_library_file(f.filename)]
    where = "".join(f"\n  {f.filename}, line {f.lineno}: {f.line}" for f in own[-1:])
    return f"{type(error).__name__}: {error}{where}"


def find(text: str) -> Target:
    place, colon, name = text.rpartition(":")
    if not colon or "/" in name or "\\" in name:  # a Windows drive has a colon too
        place, name = text, ""
    is_module = all(part.isidentifier() for part in place.split(".")) and not os.path.isfile(place)
    is_module = is_module and not place.endswith(".py")
    sys.dont_write_bytecode = True  # a second edit within a second would be hidden by a .pyc
    sys.argv = [place]  # as when it is run with no arguments
    module = _import_module(place) if is_module else _import_file(Path(place))
    label = place if is_module else Path(place).name
    if name:
        with running_user_code(f"reading {name}"):
            return Target(module, {name: _member(module, name, label)}, f"{label}:{name}")
    declared = dict(_declared(module, module, ""))
    if not declared:
        names = ", ".join(_own_functions(module)[:8])
        hint = f" (it has {names})" if names else ""
        raise CommandError(f"{label} declares no derivatives; name one as {place}:function{hint}")
    return Target(module, declared, label)


def _import_module(name: str) -> types.ModuleType:
    sys.path.insert(0, os.getcwd())
    with running_user_code(f"importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            near = suggestion(name, (path.stem for path in Path().glob("*.py")))
            raise CommandError(f"no module named {name}{near}") from None


def _import_file(path: Path) -> types.ModuleType:
    if not path.is_file():
        near = suggestion(str(path), map(str, sorted(path.parent.glob("*.py"))))
        raise CommandError(
            f"{path} is a folder" if path.is_dir() else f"no such file: {path}{near}"
        )
    file = path.resolve()
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    # A package that is named like one in use could only be mistaken for it.
    known = getattr(sys.modules.get(parts[0]), "__path__", ()) if parts[0] in sys.modules else None
    if known is not None and str(root / parts[0]) not in known:
        root, parts = file.parent, [file.stem]
    sys.path.insert(0, str(root))
    sys.path.append(str(file.parent))  # a script in a package imports its neighbours by name
    with running_user_code(f"importing {path}"):
        if len(parts) > 1 and file.suffix == ".py" and "." not in file.stem:
            return importlib.import_module(".".join(parts).removesuffix(".__init__"))
        name = file.stem.replace(".", "_")
        while name in sys.modules:
            name += "_"
        loader = importlib.machinery.SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module


def _member(module: types.ModuleType, name: str, label: str) -> Any:
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            own = _own_functions(module) if found is module else []
            hint = suggestion(part, (n for n in dir(found) if not n.startswith("__")))
            hint = hint or (f"; it has {', '.join(own[:8])}" if own else "")
            raise CommandError(f"{label} has no function {name}{hint}")
        found = getattr(found, part)
    if not callable(found):
        raise CommandError(f"{name} in {label} is a {type(found).__name__}, not a function")
    return found


def _own_functions(module: types.ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, types.FunctionType | Derivative)
        and value.__module__ == module.__name__
    ]


def _declared(owner: Any, module: types.ModuleType, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, member in vars(owner).items():
        value = member.__func__ if isinstance(member, staticmethod) else member
        home = sys.modules.get(value.__module__) if isinstance(value, Derivative | type) else None
        if isinstance(value, Derivative):
            is_imported = (
                home and home is not module and any(v is value for v in vars(home).values())
            )
            if not is_imported and not value.is_plain:
                yield prefix + name, value
        elif home is module and value.__qualname__ == prefix + name:
            yield from _declared(value, module, f"{prefix}{name}.")
