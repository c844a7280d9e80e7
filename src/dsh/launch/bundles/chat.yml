command: Chat in this terminal. It is what `dsh` alone does.
extends: [live]
patch:
  - insert:
      - { id: chat, name: dsh.apps.chat.app, required: true }
