import gc
from typing import NoReturn


def main() -> NoReturn:
    gc.disable()  # imports make no garbage, and searching them for it is a twentieth of a short command
    from caper_like.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
