version: "2"

run:
  build-tags: [integration, bench]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gochecksumtype
    - gocognit
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # The planner does no I/O.
        planner:
          files: ["**/sdkext/internal/plan/**", "**/sdkext/refusal/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - errors
            - fmt
            - maps
            - slices
            - strings
            - time
            - github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan
            - github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/once
            - github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider
            - github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal
        # Its parts depend on each other in one direction.
        parts:
          files: ["**/sdkext/internal/plan/*/*.go", "!$test"]
          deny:
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal, desc: a part imports only inventory and event }
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/holds, desc: a part imports only inventory and event }
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement, desc: a part imports only inventory and event }
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal, desc: a part imports only inventory and event }
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement, desc: a part imports only inventory and event }
        events:
          files: ["**/sdkext/internal/plan/event/*.go", "!$test"]
          deny:
            - { pkg: github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan, desc: every part imports event }
        cloud-neutral:
          files: ["**/sdkext/**", "!$test"]
          deny:
            - { pkg: github.com/aws, desc: sdkext knows no cloud SDK }
            - { pkg: google.golang.org/api, desc: sdkext knows no cloud SDK }
            - { pkg: cloud.google.com, desc: sdkext knows no cloud SDK }
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: the planner takes time as an argument
        - pattern: ^fmt\.(Print|Scan)
          msg: the planner does no I/O
    gochecksumtype:
      default-signifies-exhaustive: false
    gocognit:
      min-complexity: 30
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^sdkext/(refusal|internal/plan)/
      # Each event's Line is the one method of the Event interface.
      - linters: [revive]
        path: ^sdkext/internal/plan/event/
        text: method \w+\.Line should have comment
      - linters: [gocognit]
        path: _test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
