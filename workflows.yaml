# The demo's workflows. `make demo` builds the site in .demo/, serves it, and runs `study`.
# `rotation` and `no_placeholders` are this project's own plug-ins, in jobs/ and gates/.
version: 1
defaults:
  timezone: Asia/Seoul
workflows:
  study:
    title: Daily study post
    intent: Publish the next post of the series
    standing_approval: The owner allows unattended pushes to main
    schedule: "0 4 * * *"
    catch_up: 6h
    repo: {path: .demo/site, branch: main}
    vars:
      site: http://127.0.0.1:8642
    draft:
      - {name: day, uses: series, pattern: "content/study/day{n}.md", max: 365}
      - {name: pick, uses: rotation, table: jobs/notes.csv, turn: "{{ steps.day.next }}"}
      - {name: post, uses: template, template: jobs/study.md.j2, to: "{{ steps.day.path }}"}
    checks:
      - {name: format, run: python3 tools/format_check.py, parallel: true}
      - {name: lint, run: python3 tools/lint.py, parallel: true}
      - {name: finished, uses: no_placeholders, words: [TODO, TBD, Lorem ipsum], parallel: true}
      - {name: build, run: python3 tools/build.py, reason: The new page must build}
      - name: built_page
        uses: output
        path: "public/study/day{{ steps.day.next }}/index.html"
        contains: ["{{ steps.post.title }}"]
        reason: A generator can exit 0 and leave the page out
    commit:
      paths: ["content/**"]
      message: "Add day {{ steps.day.next }} of the study series"
    deploy: {uses: version_url, url: "{{ vars.site }}/version.txt", interval: 250ms, timeout: 30s}
    probes:
      - name: public_page
        url: "{{ vars.site }}/study/day{{ steps.day.next }}/"
        title: "{{ steps.post.title }}"
        fresh: true
        timeout: 10s

  briefing:
    title: Morning briefing
    intent: Report each of the night's runs once, with the command behind each pass
    schedule: "0 8 * * *"
    catch_up: 12h
    draft:
      - {name: night, uses: history, since: last}
      - name: write
        uses: template
        template: jobs/briefing.md.j2
        to: ".demo/briefings/{{ run.id }}.md"
        overwrite: true
    # To have it sent, put an Apprise URL in TEAM_CHAT and add:
    # notify:
    #   - {url_env: TEAM_CHAT, on: [success], template: jobs/briefing.md.j2}
    #   - {url_env: TEAM_CHAT}
