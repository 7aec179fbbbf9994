# Copy this to .github/workflows/, and point it at your own model, labelled data, rules and baseline.
name: Decision gate

on:
  pull_request:

permissions:
  contents: read

env:
  MODEL: google/flan-t5-base
  # A commit and not a branch, so that the weights change only when this line does.
  REVISION: 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: model-${{ env.REVISION }}
      # In your own repository, install the requirements that pin decision.
      - run: pip install .
      # Float32, because "auto" would follow whichever CPU the runner has.
      - name: Evaluate
        run: >-
          decision eval examples/tickets.jsonl --out runs/ci
          --model "$MODEL" --revision "$REVISION" --device cpu --precision float32
      # The table of results appears on the job's summary page.
      - name: Gate
        run: >-
          decision gate runs/ci --baseline examples/ci/baseline
          --rules examples/ci/rules.toml --junit runs/ci/gate.xml
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: decision-run
          path: runs/ci
