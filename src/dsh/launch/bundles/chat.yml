command: Chat in this terminal, as `dsh` alone does
extends: [live]
patch:
  - insert:
      - { id: chat, name: dsh.apps.chat.app, required: true }
