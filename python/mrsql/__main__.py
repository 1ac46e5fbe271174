"""The `mrsql` command."""

import os
import sys
from typing import NoReturn

from . import _native


def main() -> NoReturn:
    """Run the command with this process's arguments, and exit."""
    program = sys.argv[0]
    if os.path.basename(program) == "__main__.py":
        import sysconfig

        program = os.path.join(sysconfig.get_path("scripts"), "mrsql")
    _native.main(["mrsql", *sys.argv[1:]], os.path.abspath(program))


if __name__ == "__main__":
    main()
