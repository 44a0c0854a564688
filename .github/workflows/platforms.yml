name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # The toolchain comes from conda-forge, so it can break without a commit.
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  fit:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[dev]"
      - name: Fit with nothing installed, as a new user does
        run: python examples/softmax.py
      - run: stanreg install
      - run: python -m pytest tests/engine tests/cli/test_doctor.py tests/test_end_to_end.py
