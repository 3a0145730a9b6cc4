name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: '17 5 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  postgres:
    name: PostgreSQL, Node ${{ matrix.node }}
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        node: [20, 24]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The compatibility tests build the released commit.
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - run: .ci/run

  mysql:
    name: MySQL 8.4
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The compatibility tests build the released commit.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - run: npm run test:mysql

  mssql:
    name: SQL Server 2022
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The compatibility tests build the released commit.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - run: npm run test:mssql
      - name: The same on TypeORM 0.3
        run: npm run test:mssql
        env:
          TYPEORM_ALIAS: typeorm-0.3

  # A release of another package can fail this job with no change here, so it runs weekly and blocks no pull request.
  latest:
    name: Newest dependencies
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          check-latest: true
      - run: npm run test:latest
