# The workflow of `gatepress demo --agent`. Its agent follows a script: there is no model.
version: 1
workflows:
  agent:
    title: A night with a scripted agent
    intent: Have an agent write the next post of the series
    repo: {path: .demo/site, branch: main}
    vars:
      site: http://127.0.0.1:8642
    draft:
      - {name: day, uses: series, pattern: "content/study/day{n}.md", max: 365}
      - name: write
        uses: agent
        # For a real one, replace these two lines with `agent: claude` and a `key_env`.
        run: [python3, -m, gatepress.demo.agent]
        sandbox: false  # The sandbox needs Node, and the demo needs nothing.
        prompt: jobs/task.md.j2
        writes: "{{ steps.day.path }}"
        policy: {deny: ["execute git push*", fetch]}
        budget: {calls: 20}
    repair: 1
    checks:
      - name: shape
        uses: changes
        only: ["{{ steps.day.path }}"]
        max_removed_lines: 0
        min_words: 20
      - {name: finished, uses: no_placeholders, words: [TODO, TBD]}
      - {name: lint, run: python3 tools/lint.py}
      - {name: build, run: python3 tools/build.py, reason: Whether the new page builds}
    review_if: run.warnings
    commit:
      paths: ["content/**"]
      message: "Add day {{ steps.day.next }} of the study series"
    deploy: {uses: version_url, url: "{{ vars.site }}/version.txt", interval: 250ms, timeout: 30s}
    probes:
      - name: public_page
        url: "{{ vars.site }}/study/day{{ steps.day.next }}/"
        title: "{{ steps.write.title }}"
        fresh: true
        timeout: 10s
