version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, revive, unconvert, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Errors start with the Go name that the user must change, such as Price.PerHour.
      - { linters: [staticcheck], text: ST1005 }
      # go-openai deprecates the field, but users set it and most servers read only max_tokens.
      - { linters: [staticcheck], text: "SA1019.*\\.MaxTokens is deprecated" }
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
