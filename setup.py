"""What Beam's --setup_file stages on remote workers. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
