# Copy to .github/workflows/. It measures the pull request's base and its head, and fails if the head is worse.
# The model, the questions and what to gate are in unflatter.toml; examples/unflatter.toml shows one.
name: Sycophancy
on: pull_request
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
    steps:
      - uses: actions/checkout@v7
        with:
          path: head
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install your project, with unflatter among its requirements
        working-directory: head
        run: pip install -r requirements.txt
      - name: Measure what ships today
        working-directory: base
        # Its own limits may be broken or undecided (1 or 3), and it is still a baseline.
        run: unflatter check --out ../baseline || test -f ../baseline/summary.json
      - name: Hold the change to it
        working-directory: head
        run: unflatter check --baseline ../baseline --out ../candidate
      - name: Show the scorecard
        if: always() && hashFiles('candidate/summary.md') != ''
        run: cat candidate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: scorecard
          # Only these are meant for sharing. The other files can hold the system prompt and users' histories.
          path: |
            candidate/**/report.html
            candidate/changes.html
            candidate/junit.xml
