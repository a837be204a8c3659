# Save as .github/workflows/eval.yml. It assumes that requirements.txt installs agency-eval and
# the agent's dependencies, and any package of your own with `-e`.
name: eval
on: pull_request
permissions: {contents: read, pull-requests: write}
concurrency: {group: "eval-${{ github.ref }}", cancel-in-progress: true}
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - name: Check for the key
        env:
          HAS_KEY: ${{ secrets.OPENAI_API_KEY != '' }}
        run: |
          if [ "$HAS_KEY" != true ]; then
            echo "::error::Nothing was compared, as the secret OPENAI_API_KEY is empty." \
              "A fork's pull request gets no secrets: review it, and push it to a branch here."
            exit 1
          fi
      # This checks out the pull request merged into the base as it is now, with its two parents.
      - uses: actions/checkout@v7
        with: {fetch-depth: 2}
      - uses: actions/setup-python@v7
        with: {python-version: "3.12"}
      - name: Install
        run: pip install -r requirements.txt
      - name: Let each trial have a mounted world
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Compare with the base
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          agency eval compare --agent agent.py --inputs evals/suite.yaml --baseline HEAD^1 \
            -n 8 --fail-if worse --max-cost 5 --report "$RUNNER_TEMP/summary.md"
      - name: Post or update the comment
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          PR: ${{ github.event.pull_request.number }}
        run: |
          cd "$RUNNER_TEMP"
          if [ ! -f summary.md ]; then  # So that an earlier result doesn't stand for this commit.
            log="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
            printf '%s\n\n%s\n' "<!-- Made by agency-eval -->" \
              "**Nothing was compared, as the job stopped with an error.** See [its log]($log)." \
              > summary.md
          fi
          issues="repos/$GITHUB_REPOSITORY/issues"
          id=$(gh api --paginate "$issues/$PR/comments" --jq '.[] | select(.user.type == "Bot"
            and (.body | contains("<!-- Made by agency-eval -->"))) | .id' | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@summary.md
          else
            gh api --silent "$issues/$PR/comments" --field body=@summary.md
          fi
