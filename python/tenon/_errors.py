"""The exceptions, which the extension raises by these names."""

import builtins


class Error(Exception):
    """The base of Tenon's errors."""

    __module__ = "tenon"


class LayoutError(Error, ValueError):
    """Bad shapes, dtypes, devices, parameters or overlap. Nothing was written."""

    __module__ = "tenon"


class IndexError(Error, builtins.IndexError):
    """A bad value in an index array. The message names the first bad position."""

    __module__ = "tenon"


class UnsupportedError(Error, RuntimeError):
    """A valid request for which there is no kernel or no backend here."""

    __module__ = "tenon"


class DeviceError(Error, RuntimeError):
    """The device or its runtime failed."""

    __module__ = "tenon"
