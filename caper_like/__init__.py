"""Run WDL workflows. The command line is the interface; every module here is private."""

__version__ = "0.1.0"
