name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c clippy -c rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-version: 2.3.2-0
      - run: .ci/run

  # A pull request gets the job above alone.
  versions:
    name: PostgreSQL ${{ matrix.postgres }}
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        postgres: [14, 15, 16, 17, 18]
    env:
      MAJOR: ${{ matrix.postgres }}
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgres }}/bin/pg_config
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.postgres }}
      - name: Install PostgreSQL
        run: |
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y "postgresql-$MAJOR" "postgresql-server-dev-$MAJOR"
      - name: Run the tests that depend on the version
        run: make test TESTS="\$(BY_VERSION)"
      - run: make package
      - uses: actions/upload-artifact@v4
        with:
          name: postgresql-${{ matrix.postgres }}-snowflake-id
          path: target/packages/
