import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def copy_as_windows_would():
    """Copy the project's files without their execute bits and links, and give them to an owner."""

    def copy(checkout, owner):
        names = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
        for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, checkout / name)
        subprocess.run(["chown", "-R", f"{owner}:{owner}", checkout], check=True)

    return copy
