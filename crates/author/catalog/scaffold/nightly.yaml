name: Nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
  issues: write
jobs:
  online:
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
      - id: check
        run: funi catalog check . --online > report.txt
      - name: Tell the maintainers
        if: failure() && steps.check.outcome == 'failure'
        env:
          GH_TOKEN: ${{ github.token }}
          TITLE: The nightly check fails
        run: |
          cat report.txt
          open=$(gh issue list --search "$TITLE in:title" --json number --jq '.[0].number')
          if [ -n "$open" ]; then
            gh issue edit "$open" --body-file report.txt
          else
            gh issue create --title "$TITLE" --body-file report.txt
          fi
