version: "2"

linters:
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-strings
        - name: receiver-naming
        - name: unreachable-code
        - name: file-length-limit
          arguments: [{max: 450}]
    # Imports point one way; docs/architecture.md has the picture.
    depguard:
      rules:
        vocabulary:
          files: ["**/internal/run/*.go", "**/internal/session/*.go", "**/internal/credit/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, reins/internal/run$, reins/internal/session$, reins/internal/credit$, github.com/google/uuid, github.com/tidwall/gjson]
        core:
          files: ["**/internal/{engine,store,roster,auth}/*.go", "!$test"]
          deny:
            - {pkg: reins/internal/api, desc: the core knows no door}
            - {pkg: reins/internal/console, desc: the core knows no door}
            - {pkg: reins/internal/runtime, desc: the core knows no runtime}
            - {pkg: reins/internal/agent, desc: the core knows no runtime}
            - {pkg: reins/internal/model, desc: the core knows no model}
        doors:
          files: ["**/internal/api/**/*.go", "**/internal/{console,runner}/*.go", "!$test"]
          deny:
            - {pkg: reins/internal/api, desc: doors do not depend on each other}
            - {pkg: reins/internal/runtime, desc: doors reach runtimes through the engine}
            - {pkg: reins/internal/agent, desc: doors reach runtimes through the engine}
        runtimes:
          files: ["**/internal/{runtime,agent,guard,model,workspace,link}/**", "!$test"]
          deny:
            - {pkg: reins/internal/api, desc: runtimes know no door}
            - {pkg: reins/internal/console, desc: runtimes know no door}
            - {pkg: reins/internal/runtime, desc: runtimes do not depend on each other}
            - {pkg: reins/internal/engine, desc: a runtime reaches the ledger through its run.Journal}
        wiring:
          files: ["**/internal/**", "!**/internal/app/*", "!**/internal/cli/*", "!$test"]
          deny:
            - {pkg: reins/internal/app, desc: only the command line starts a gateway}
            - {pkg: reins/internal/config, desc: parts are given options of their own}
        adapters:
          files: ["**/internal/channel/**", "!**/internal/channel/hub/*", "!$test"]
          deny:
            - {pkg: reins/internal/channel/hub, desc: an adapter only translates}
            - {pkg: reins/internal/engine, desc: an adapter only translates}
            - {pkg: reins/internal/store, desc: an adapter has its channel.Notes}
        sql:
          # The importer reads another program's database.
          files: [$all, "!**/internal/store/**", "!**/internal/importer/{sqlite,records}.go", "!$test"]
          deny:
            - {pkg: database/sql, desc: all SQL is in the store}
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, reins/internal/sse$]
  exclusions:
    generated: strict

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
