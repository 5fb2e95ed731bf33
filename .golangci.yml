version: "2"

run:
  build-tags: [integration]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tminus-mq/tminus]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - lll
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usetesting
  exclusions:
    rules:
      # Delays are judged by the injected clock alone.
      - linters: [forbidigo]
        path-except: ^(delay|compat|codec|internal/hold|internal/pending|internal/(gateway|policy|timers|history|consume|leases))/
      - linters: [forbidigo]
        path: (_test\.go|^delay/clock\.go|^delay/storetest/.*)$
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|After|Sleep|NewTimer|NewTicker|AfterFunc)$
          msg: use the injected delay.Clock
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import directions of docs/architecture.md. Each rule lists what a package
    # may use of ours; the longest matching prefix wins over the denial.
    depguard:
      rules:
        codec:
          list-mode: lax
          files: ["**/codec/*.go"]
          allow: [github.com/tminus-mq/tminus/codec$]
          deny: &ours
            - pkg: github.com/tminus-mq/tminus
              desc: against the import directions in docs/architecture.md
        delay:
          list-mode: lax
          files: ["**/delay/*.go", "!$test"]
          deny: *ours
        stores:
          list-mode: lax
          files: ["**/delay/*/*.go", "**/internal/pebbledb/*.go", "**/internal/laneindex/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/history
            - github.com/tminus-mq/tminus/internal/laneindex
            - github.com/tminus-mq/tminus/internal/leases
            - github.com/tminus-mq/tminus/internal/packed
            - github.com/tminus-mq/tminus/internal/pebbledb
            - github.com/tminus-mq/tminus/internal/timers
          deny: *ours
        stored-state:
          list-mode: lax
          files: ["**/internal/timers/*.go", "**/internal/history/*.go", "**/internal/leases/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/history
            - github.com/tminus-mq/tminus/internal/packed
          deny: *ours
        remoting:
          list-mode: lax
          files: ["**/remoting/*.go", "!**/internal/**", "!$test"]
          allow: [github.com/tminus-mq/tminus/codec]
          deny: *ours
        wire:
          list-mode: lax
          files: ["**/internal/wire/*.go", "**/internal/fastjson/*.go", "!$test"]
          allow: [github.com/tminus-mq/tminus/codec, github.com/tminus-mq/tminus/internal/fastjson]
          deny: *ours
        compat:
          list-mode: lax
          files: ["**/compat/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        policy:
          list-mode: lax
          files: ["**/internal/policy/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        auth:
          list-mode: lax
          files: ["**/internal/auth/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/yamlfile
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        client:
          list-mode: lax
          files: ["**/internal/client/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/remoting
          deny: *ours
        upstream:
          list-mode: lax
          files: ["**/internal/upstream/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/remoting
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        hold:
          list-mode: lax
          files: ["**/internal/hold/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/adminapi
            - github.com/tminus-mq/tminus/internal/auth
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/remoting
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/internal/history
            - github.com/tminus-mq/tminus/internal/packed
            - github.com/tminus-mq/tminus/internal/timers
          deny: *ours
        pending:
          list-mode: lax
          files: ["**/internal/pending/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/adminapi
            - github.com/tminus-mq/tminus/internal/hold
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/internal/history
          deny: *ours
        consume:
          list-mode: lax
          files: ["**/internal/consume/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/inflate
            - github.com/tminus-mq/tminus/internal/leases
            - github.com/tminus-mq/tminus/internal/packed
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        bench:
          list-mode: lax
          files: ["**/internal/bench/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/grpcclient
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        bridge:
          list-mode: lax
          files: ["**/internal/bridge/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/adminapi
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/metrics
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/remoting
          deny: *ours
        gateway:
          list-mode: lax
          files: ["**/internal/gateway/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/adminapi
            - github.com/tminus-mq/tminus/internal/auth
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/hold
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/internal/history
            - github.com/tminus-mq/tminus/internal/consume
            - github.com/tminus-mq/tminus/internal/leases
            - github.com/tminus-mq/tminus/internal/packed
            - github.com/tminus-mq/tminus/remoting
          deny: *ours
        # Only remoting relays frames, so only it may know the upstream. No front end knows hold.
        remoting-front-end:
          list-mode: lax
          files: ["**/internal/front/remoting/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/auth
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/gateway
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/remoting
            - github.com/tminus-mq/tminus/internal/history
          deny: *ours
        # Of consume and leases they use only the types.
        other-front-ends:
          list-mode: lax
          files: ["**/internal/front/**", "!**/internal/front/remoting/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/auth
            - github.com/tminus-mq/tminus/internal/gateway
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/internal/history
            - github.com/tminus-mq/tminus/internal/consume
            - github.com/tminus-mq/tminus/internal/leases
            - github.com/tminus-mq/tminus/internal/inflate
          deny: *ours
        admin:
          list-mode: lax
          files: ["**/internal/admin/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/adminapi
            - github.com/tminus-mq/tminus/internal/auth
            - github.com/tminus-mq/tminus/internal/client
            - github.com/tminus-mq/tminus/internal/gateway
            - github.com/tminus-mq/tminus/internal/hold
            - github.com/tminus-mq/tminus/internal/inflate
            - github.com/tminus-mq/tminus/internal/metrics
            - github.com/tminus-mq/tminus/internal/pending
            - github.com/tminus-mq/tminus/internal/policy
            - github.com/tminus-mq/tminus/internal/upstream
            - github.com/tminus-mq/tminus/internal/wire
            - github.com/tminus-mq/tminus/remoting
            - github.com/tminus-mq/tminus/internal/history
          deny: *ours
        broker:
          list-mode: lax
          files: ["**/internal/broker/*.go", "**/internal/broker/*/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay
            - github.com/tminus-mq/tminus/internal/broker/
            - github.com/tminus-mq/tminus/internal/fastjson
            - github.com/tminus-mq/tminus/internal/pebbledb
            - github.com/tminus-mq/tminus/remoting
            - github.com/tminus-mq/tminus/internal/wire
          deny: *ours
        conformance:
          list-mode: lax
          files: ["**/integration/conformance/*.go", "!$test"]
          allow:
            - github.com/tminus-mq/tminus/codec
            - github.com/tminus-mq/tminus/compat
            - github.com/tminus-mq/tminus/delay$
            - github.com/tminus-mq/tminus/internal/grpcclient
            - github.com/tminus-mq/tminus/internal/wire/v2pb
            - github.com/tminus-mq/tminus/remoting
          deny: *ours
        serving-path:
          list-mode: lax
          files: ["!**/cmd/**", "!**/integration/**", "!$test"]
          deny:
            - pkg: github.com/apache/rocketmq-client-go
              desc: the Go client stays off the serving path
        public:
          list-mode: lax
          files: ["!**/internal/**", "!$test"]
          deny:
            - pkg: github.com/prometheus
              desc: only internal packages know Prometheus
