import os
from pathlib import Path

from tests.support.cli import eventually


def start_server(launcher, *flags):
    server = launcher.start("server", "--port", "0", *flags).until_it_says("Ready at")
    server.url = eventually(lambda: server.out.strip())
    return server


def token():
    return Path(os.environ["LAUNCHER_HOME"], "token").read_text().strip()


def submit(launcher, *arguments):
    return launcher("submit", *arguments).out.strip()
