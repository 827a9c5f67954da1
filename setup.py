"""Declares the kernel, which setup.cfg cannot. Without a compiler its NumPy twin runs."""

from glob import glob

from setuptools import Extension, setup

KERNEL = "mindrecord/format/kernel"

setup(
    ext_modules=[
        Extension(
            "mindrecord.format.kernel.compiled",
            sources=sorted(glob(f"{KERNEL}/*.c")),
            depends=glob(f"{KERNEL}/*.h"),
            extra_compile_args=["-O3", "-Wall", "-Wextra", "-fvisibility=hidden"],
            optional=True,
        )
    ]
)
