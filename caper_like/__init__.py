"""Run WDL workflows on Cromwell. The command line is the interface; every module here is private."""

__version__ = "0.1.0"
