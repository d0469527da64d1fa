"""Kiln on a Ray cluster: batches with Ray Data, and the Open Inference protocol with Ray Serve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

try:
    import ray as _ray  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("kilnrt.ray needs Ray. Run: pip install 'kilnrt[ray]'", name="ray") from error

from ._model import Model
from ._predictor import Predictor

if TYPE_CHECKING:
    from ._server import deployment, serve

__all__ = ["Model", "Predictor", "deployment", "serve"]


def __getattr__(name: str) -> Any:
    """Imports Ray Serve only for those who use it."""
    if name not in ("deployment", "serve"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _server

    return getattr(_server, name)
