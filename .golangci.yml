version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Only the executor and the packages that implement its steps may write. The exclusions below list them.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^kube\.Client\.((Apply|Create|Update|Patch|Delete)Object|DeleteAnd\w+|EvictPod)$
          msg: &write a write must be a step of the plan; see docs/architecture.md
        - pattern: ^storage\.(Store\.(AcquireLock|WriteRecord|WriteChartStates|Delete\w+)|NewRevisionWriter)$
          msg: *write
        - pattern: ^gke\.Client\.(ApplyPlan|StopAutoscaling|Delete\w+)$
          msg: *write
        - pattern: ^(ssa\.Apply|drain\.(CordonPools|Nodes|DeleteCloudResources)|resource\.ApplyStep)$
          msg: *write
    # Imports run down the table in docs/architecture.md. Each rule lists what its packages may import.
    depguard:
      rules:
        github:
          files: ["**/internal/github/**"]
          list-mode: lax
          deny: &internal [{pkg: github.com/gkeup/gkeup/internal, desc: see the import order in docs/architecture.md}]
          allow:
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        execute:
          files: ["**/internal/execute/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/release/
            - github.com/gkeup/gkeup/internal/plan$
            - github.com/gkeup/gkeup/internal/gke
            - github.com/gkeup/gkeup/internal/google/resource
            - github.com/gkeup/gkeup/internal/readiness
            - github.com/gkeup/gkeup/internal/diagnostics
            - github.com/gkeup/gkeup/internal/outputs
            - github.com/gkeup/gkeup/internal/drain
            - github.com/gkeup/gkeup/internal/ssa
            - github.com/gkeup/gkeup/internal/sensitive
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        planner:
          files: ["**/internal/planner/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/release
            - github.com/gkeup/gkeup/internal/plan$
            - github.com/gkeup/gkeup/internal/chart
            - github.com/gkeup/gkeup/internal/google/resource
            - github.com/gkeup/gkeup/internal/readiness
            - github.com/gkeup/gkeup/internal/registry
            - github.com/gkeup/gkeup/internal/ssa
            - github.com/gkeup/gkeup/internal/sensitive
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        chart:
          files: ["**/internal/chart/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/manifest
            - github.com/gkeup/gkeup/internal/registry
            - github.com/gkeup/gkeup/internal/sensitive
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        manifest:
          files: ["**/internal/manifest/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/manifest/
            - github.com/gkeup/gkeup/internal/registry
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        gke:
          files: ["**/internal/gke/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/gke/
            - github.com/gkeup/gkeup/internal/google/
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        google-apis:
          files: ["**/internal/google/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/google/
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        release:
          files: ["**/internal/release/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/release/
            - github.com/gkeup/gkeup/internal/plan$
            - github.com/gkeup/gkeup/internal/chart
            - github.com/gkeup/gkeup/internal/gke$
            - github.com/gkeup/gkeup/internal/google/resource
            - github.com/gkeup/gkeup/internal/ssa
            - github.com/gkeup/gkeup/internal/sensitive
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        release-storage:
          files: ["**/internal/release/storage/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/plan$
            - github.com/gkeup/gkeup/internal/sensitive
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        plan:
          files: ["**/internal/plan/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/gke$
            - github.com/gkeup/gkeup/internal/google/resource
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
        drain:
          files: ["**/internal/drain/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/plan$
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        ssa:
          files: ["**/internal/ssa/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        readiness:
          files: ["**/internal/readiness/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/diagnostics
            - github.com/gkeup/gkeup/internal/outputs
            - github.com/gkeup/gkeup/internal/ssa
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        workers:
          files: ["**/internal/diagnostics/**", "**/internal/outputs/**", "**/internal/registry/**", "**/internal/sensitive/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/kube
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        kube:
          files: ["**/internal/kube/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/policy
            - github.com/gkeup/gkeup/internal/report
            - github.com/gkeup/gkeup/internal/task
        policy:
          files: ["**/internal/policy/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/gkeup/gkeup/internal/report
        leaves:
          files: ["**/internal/report/**", "**/internal/task/**"]
          list-mode: lax
          deny: *internal
        pure-planner:
          files: ["**/internal/plan/**", "**/internal/release/**", "!**/internal/release/storage/**"]
          deny:
            - {pkg: context, desc: the planner sends no request}
            - {pkg: math/rand, desc: the planner is deterministic}
            - {pkg: crypto/rand, desc: the planner is deterministic}
        helm:
          files: ["**/internal/**", "!**/internal/chart/**"]
          deny:
            - {pkg: helm.sh, desc: only chart imports the Helm SDK}
        google:
          files: ["**/internal/**", "!**/internal/gke/**", "!**/internal/google/**"]
          deny:
            - {pkg: google.golang.org/api, desc: only gke and google import Google's libraries}
            - {pkg: cloud.google.com, desc: only gke and google import Google's libraries}
        simulator:
          files: ["**/e2e/**"]
          deny:
            - {pkg: github.com/gkeup/gkeup/internal, desc: the sandbox shares no code with the product}
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: (^|/)internal/(execute|release/storage|ssa|drain|kube|gke|google)/|_test\.go$

formatters:
  enable: [gofmt]
