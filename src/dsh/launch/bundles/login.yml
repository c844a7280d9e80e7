command: Store, list or remove API keys
extends: [base]
patch:
  - insert:
      - { id: login, name: dsh.apps.login, required: true }
