from setuptools import Extension, setup

setup(name="scaling", ext_modules=[Extension("scaling", ["module.c", "scale.c"], extra_compile_args=["-O2"])])
