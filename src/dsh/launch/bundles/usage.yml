command: Show tokens and cost by day, model or session
extends: [base]
patch:
  - insert:
      - { id: usage-report, name: dsh.apps.usage, required: true }
