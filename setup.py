"""Builds the kernel. It is optional: with no compiler, the package runs on its Python twin.

With RECORDFMT_KERNEL=compiled, as for published wheels, a failure to compile fails the build.
"""

import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

kernel = Path("recordfmt/kernel")
native = Extension(
    "recordfmt.kernel.native",
    [(kernel / "native.pyx").as_posix()],
    depends=[path.as_posix() for path in kernel.glob("compiled/*")],
    include_dirs=[str(kernel), np.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
)
(native,) = cythonize([native], build_dir="build/cython")
native.optional = os.environ.get("RECORDFMT_KERNEL") != "compiled"  # cythonize does not carry this over
setup(ext_modules=[native])
