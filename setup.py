"""Declares the kernel, which setup.cfg cannot. Without a compiler its NumPy twin runs."""

from glob import glob

from setuptools import Extension, setup

KERNEL = "mindrecord/kernel"

setup(
    ext_modules=[
        Extension(
            "mindrecord.kernel.compiled",
            sources=sorted(glob(f"{KERNEL}/*.c")),
            depends=glob(f"{KERNEL}/*.h"),
            # A fused multiply-add would round otherwise than the twin, and only on some processors.
            extra_compile_args=[
                "-O3",
                "-Wall",
                "-Wextra",
                "-fvisibility=hidden",
                "-ffp-contract=off",
            ],
            libraries=["dl", "m"],
            optional=True,
        )
    ]
)
