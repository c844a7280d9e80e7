# For a dsh that stays open.
extends: [base]
patch:
  - insert:
      - { id: hot-reload, name: dsh.features.hot_reload }
      - { id: plugins, name: dsh.features.plugins.service }
      - { id: workshop, name: dsh.features.workshop, disabled: true }
      - { id: forward, name: dsh.features.forward }
