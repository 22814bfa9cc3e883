"""Real photographs and real speech, from the Debian packages that tools/test installs."""

import os
from pathlib import Path

PHOTOGRAPHS = Path(os.environ.get("PHOTOGRAPHS", "/usr/share/backgrounds/mate/nature"))
SPEECH = Path(os.environ.get("SPEECH", "/usr/share/pocketsphinx/test/data"))
