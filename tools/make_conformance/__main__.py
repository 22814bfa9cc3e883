import argparse
import shutil
from pathlib import Path

from . import epochs, journals, order, packing, refused, valid


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.make_conformance", description="Write the conformance files."
    )
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[2] / "spec" / "conformance")
    folder = parser.parse_args().folder
    for name, generate in (("valid", valid.generate), ("refused", refused.generate), ("journals", journals.generate)):
        if (folder / name).exists():
            shutil.rmtree(folder / name)
        (folder / name).mkdir(parents=True)
        generate(folder / name)
    order.generate(folder / "order.json")
    epochs.generate(folder / "epochs.json")
    packing.generate(folder / "packing.json")


main()
