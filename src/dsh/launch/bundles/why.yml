command: Explain a session's calls and cache misses
extends: [base]
patch:
  - insert:
      - { id: why-app, name: dsh.apps.why, required: true }
