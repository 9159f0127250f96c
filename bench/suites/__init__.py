"""Each module is one benchmark: python -m bench.suites.NAME --help."""
