name: Check
on: pull_request
# Examples run the code of a pull request, so this job gets no secret and may write nothing.
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # A publisher is proved by its commits.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/funi
        with:
          url: ${{ vars.FUNI_GIT_URL }}
          commit: ${{ vars.FUNI_GIT_COMMIT }}
      - run: funi catalog check . --allow-exec --strict
