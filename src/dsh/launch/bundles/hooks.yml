command: List hooks, or adopt yours from Claude Code and Codex
extends: [base]
patch:
  - insert:
      - { id: hooks-app, name: dsh.apps.hooks, required: true }
