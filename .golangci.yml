version: "2"

run:
  build-tags: [e2e, vm, openstack, bench]

issues:
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      # ST1005: messages begin with names such as RKE2, and some end in a question.
      checks: [all, -ST1005]
    nolintlint:
      require-explanation: true
    # The layers of docs/architecture.md: a package imports only from rows below its own.
    depguard:
      rules:
        report:
          files: ["**/internal/report/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
        host-distro-fetch:
          files: ["**/internal/host/*.go", "**/internal/distro/*.go", "**/internal/fetch/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
        config:
          files: ["**/internal/config/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
        artifact-svc-cluster-cilium:
          files: ["**/internal/artifact/*.go", "**/internal/svc/*.go", "**/internal/cluster/*.go", "**/internal/cilium/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
        diagnose-registry-rancher-openstack:
          files: ["**/internal/diagnose/*.go", "**/internal/registry/*.go", "**/internal/rancher/*.go", "**/internal/openstack/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
            - github.com/rkeboot/rkeboot/internal/artifact
            - github.com/rkeboot/rkeboot/internal/svc
            - github.com/rkeboot/rkeboot/internal/cluster
            - github.com/rkeboot/rkeboot/internal/cilium
        facts:
          files: ["**/internal/facts/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
            - github.com/rkeboot/rkeboot/internal/artifact
            - github.com/rkeboot/rkeboot/internal/svc
            - github.com/rkeboot/rkeboot/internal/cluster
            - github.com/rkeboot/rkeboot/internal/cilium
            - github.com/rkeboot/rkeboot/internal/registry
            - github.com/rkeboot/rkeboot/internal/rancher
            - github.com/rkeboot/rkeboot/internal/openstack
        plan:
          files: ["**/internal/plan/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
            - github.com/rkeboot/rkeboot/internal/artifact
            - github.com/rkeboot/rkeboot/internal/svc
            - github.com/rkeboot/rkeboot/internal/cluster
            - github.com/rkeboot/rkeboot/internal/cilium
            - github.com/rkeboot/rkeboot/internal/registry
            - github.com/rkeboot/rkeboot/internal/rancher
            - github.com/rkeboot/rkeboot/internal/openstack
            - github.com/rkeboot/rkeboot/internal/facts
        checks:
          files: ["**/internal/checks/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
            - github.com/rkeboot/rkeboot/internal/artifact
            - github.com/rkeboot/rkeboot/internal/svc
            - github.com/rkeboot/rkeboot/internal/cluster
            - github.com/rkeboot/rkeboot/internal/cilium
            - github.com/rkeboot/rkeboot/internal/registry
            - github.com/rkeboot/rkeboot/internal/rancher
            - github.com/rkeboot/rkeboot/internal/openstack
            - github.com/rkeboot/rkeboot/internal/facts
            - github.com/rkeboot/rkeboot/internal/plan
        upgrade-uninstall:
          files: ["**/internal/upgrade/*.go", "**/internal/uninstall/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/rkeboot/rkeboot/, desc: not in a lower layer}]
          allow:
            - github.com/rkeboot/rkeboot/internal/report
            - github.com/rkeboot/rkeboot/internal/host
            - github.com/rkeboot/rkeboot/internal/distro
            - github.com/rkeboot/rkeboot/internal/fetch
            - github.com/rkeboot/rkeboot/internal/config
            - github.com/rkeboot/rkeboot/internal/artifact
            - github.com/rkeboot/rkeboot/internal/svc
            - github.com/rkeboot/rkeboot/internal/cluster
            - github.com/rkeboot/rkeboot/internal/cilium
            - github.com/rkeboot/rkeboot/internal/registry
            - github.com/rkeboot/rkeboot/internal/rancher
            - github.com/rkeboot/rkeboot/internal/openstack
            - github.com/rkeboot/rkeboot/internal/facts
            - github.com/rkeboot/rkeboot/internal/plan
            - github.com/rkeboot/rkeboot/internal/checks
        stand-in:
          files: ["**/test/standin/**"]
          deny: [{pkg: github.com/rkeboot/rkeboot/internal, desc: the stand-in would share the product's mistakes}]
