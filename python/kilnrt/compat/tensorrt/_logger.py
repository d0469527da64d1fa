"""Loggers, and TensorRT's way to fail: log the reason, and return None or False."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..._callbacks import Log
from ..._errors import Error
from . import _enums
from ._values import Scoped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Failure = TypeVar("Failure")


class ILogger(Scoped):
    Severity = _enums.Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = _enums.Severity

    def log(self, severity: _enums.Severity, msg: str) -> None:
        raise NotImplementedError("A subclass of ILogger must define log(severity, msg).")


class Logger(ILogger):
    min_severity = ILogger.WARNING

    def __init__(self, min_severity: _enums.Severity = ILogger.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: _enums.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Kiln] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def by_level(logger: ILogger) -> Log:
    severities = {
        logging.WARNING: ILogger.WARNING,
        logging.INFO: ILogger.INFO,
        logging.DEBUG: ILogger.VERBOSE,
    }
    return lambda level, message: logger.log(severities[level], message)


def on_error(
    failure: Failure,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result | Failure]]:
    """Makes a method log Kiln's errors to its object's `_logger`, and return `failure`."""

    def decorate(method: Callable[Arguments, Result]) -> Callable[Arguments, Result | Failure]:
        @functools.wraps(method)
        def logged(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result | Failure:
            try:
                return method(*arguments, **named)
            except Error as error:
                owner: Any = arguments[0]
                owner._logger.log(ILogger.ERROR, str(error))
                return failure

        return logged

    return decorate
