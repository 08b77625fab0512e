"""The Lua scripts, each assembled from its own file and the shared pieces that it includes."""

import hashlib
import re
from pathlib import Path
from typing import Final

from workline.drivers.records import GROUP_BROKEN

#: The version of the stored layout.
FORMAT: Final = 1

_FOLDER = Path(__file__).with_name("lua")
_INCLUDE = re.compile(r"^--#include (\w+)$", re.MULTILINE)
_CONSTANTS = f"local FORMAT, GROUP_BROKEN = '{FORMAT}', [[{GROUP_BROKEN.decode()}]]"


def _assemble(path: Path, included: set[Path]) -> str:
    """Replace each `--#include NAME` by that shared piece, the first time that it is named."""
    if path in included:
        return ""
    included.add(path)
    return _INCLUDE.sub(
        lambda line: _assemble(_FOLDER / "shared" / f"{line[1]}.lua", included),
        path.read_text(encoding="utf-8"),
    )


class Script:
    """A script's source and digest. One that `stores` messages runs once, and is replicated."""

    def __init__(self, name: str, *, stores: bool = False) -> None:
        shebang, body = _assemble(_FOLDER / f"{name}.lua", set()).split("\n", 1)
        self.source = f"{shebang}\n{_CONSTANTS}\n{body}".encode()
        self.digest = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()
        self.stores = stores


SEND: Final = Script("send", stores=True)
PUT: Final = Script("put", stores=True)
EXCHANGE: Final = Script("exchange")
RENEW: Final = Script("renew")
ABANDONED: Final = Script("abandoned")
CONFIGURE: Final = Script("configure")
PAUSE: Final = Script("pause")
STATS: Final = Script("stats")
SCAN: Final = Script("scan")
FIND: Final = Script("find")
CHANGE: Final = Script("change")
NOTE: Final = Script("note")
READ_NOTES: Final = Script("read_notes")
