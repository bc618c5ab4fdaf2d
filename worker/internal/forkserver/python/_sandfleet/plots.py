"""Turns the showing of a figure or an image into an output."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# These look at the current figure. Any other pyplot call draws on it.
_INSPECTING = {"gca", "gcf", "savefig", "xticks", "yticks", "xlim", "ylim"}
_LIBRARIES = ("matplotlib", "pandas", "seaborn", "_sandfleet")

# A notebook closes what it shows. A script's figures stay, as under Agg.
in_cells = False
# IPython's display, in a kernel that has it.
display: Callable[..., object] | None = None


def watch_imports() -> None:
    sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Patches each library of _PATCHES right after its import."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _PATCHES:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is None or not hasattr(spec.loader, "get_code"):
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            _PATCHES[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec  # type: ignore[no-any-return]


def show_figures() -> None:
    """Publish each open figure that has changed since it was last shown."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    for figure in _open_figures():
        if (figure.stale or not is_shown(figure)) and figure.get_children()[1:]:
            _show(figure)
    if in_cells:
        pyplot.close("all")


def is_shown(figure: Any) -> bool:
    return hasattr(figure, "_sandfleet_shown")


def mark_shown(figure: Any) -> None:
    figure._sandfleet_shown = True
    figure.stale = False


def _open_figures() -> list[Any]:
    managers = sys.modules["matplotlib._pylab_helpers"].Gcf.get_all_fig_managers()
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: manager.num)]


def _show(value: object, *_: object, **__: object) -> None:
    from . import rich

    (display or rich.display)(value)


def _patch_pyplot(pyplot: Any) -> None:
    current = pyplot.gcf

    def show(*_: object, **__: object) -> None:
        """Display all open figures."""
        show_figures()

    def gcf() -> Any:
        """Get the current figure."""
        # On a desktop, show() ends with the window closed and the next plot starts afresh.
        figure = current()
        if is_shown(figure) and _entry_point() not in _INSPECTING:
            pyplot.close(figure)
            return current()
        return figure

    pyplot.show, pyplot.gcf, pyplot.Figure.show = show, gcf, _show


def _entry_point() -> str:
    """Name the library function that the program itself called."""
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_back.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    return str(frame.f_code.co_name)


def _patch_pillow(module: Any) -> None:
    module.Image.show = _show


def _patch_plotly(module: Any) -> None:
    with_renderer = module.show

    def show(fig: Any, renderer: str | None = None, validate: bool = True, **options: Any) -> None:
        """Display a figure."""
        from . import rich

        # The others open a browser, need nbformat, or send all of plotly.js first.
        if renderer in ("png", "jpeg", "jpg", "svg", "pdf") and display:
            with_renderer(fig, renderer, validate, **options)
        else:
            _show(rich.Plotly(module.validate_coerce_fig_to_dict(fig, validate), options.get("config")))

    module.show = show


def _patch_ipython(module: Any) -> None:
    if in_cells and not display:
        from . import rich

        module.display = rich.display


_PATCHES: dict[str, Callable[[Any], None]] = {
    "matplotlib.pyplot": _patch_pyplot,
    "PIL.Image": _patch_pillow,
    "plotly.io._renderers": _patch_plotly,
    "IPython.display": _patch_ipython,
}
