"""Builds the kernel and the JPEG decoder. With no compiler, the package runs on the Python twin and on Pillow.

With RECORDFMT_KERNEL=compiled, as for published wheels, a failure to compile fails the build.
"""

import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup


def extension(package: str) -> Extension:
    """Return the module `native` of one of recordfmt's packages."""
    folder = Path("recordfmt", *package.split("."))
    return Extension(
        f"recordfmt.{package}.native",
        [(folder / "native.pyx").as_posix()],
        depends=[path.as_posix() for path in folder.glob("compiled/*")],
        include_dirs=[str(folder), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    )


extensions = cythonize([*map(extension, ["kernel", "kernel.columns", "jpeg"])], build_dir="build/cython")
for module in extensions:
    module.optional = os.environ.get("RECORDFMT_KERNEL") != "compiled"  # cythonize does not carry this over
setup(ext_modules=extensions)
