"""Installs the top-level `configs` folder inside the package. All else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["tsr_jax", "tsr_jax.*"]), "tsr_jax.configs"],
    package_dir={"tsr_jax": "tsr_jax", "tsr_jax.configs": "configs"},
    package_data={
        "tsr_jax": ["py.typed"],
        "tsr_jax.evaluation": ["*.html"],
        "tsr_jax.pretrained": ["model/*"],
    },
)
