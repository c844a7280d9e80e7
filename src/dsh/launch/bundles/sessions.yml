command: List, search, export and manage sessions
extends: [base]
patch:
  - insert:
      - { id: sessions-command, name: dsh.apps.sessions.app, required: true }
