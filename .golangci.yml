version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: superfluous-else
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling]
    rules:
      # These programs set mpi.ErrorsAreFatal, under which a call that returns has succeeded.
      - path: ^(examples|bench)/
        linters: [errcheck]
      # mpi4py's spellings are the point of these files.
      - path: ^win/mpi4py(_test)?\.go$
        text: ST1003|should be inlined
formatters:
  enable: [gofmt]
