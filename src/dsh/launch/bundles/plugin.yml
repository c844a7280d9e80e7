command: Make, add, list, enable, disable or remove plugins
standalone: true
patch:
  - insert:
      - { id: plugin-app, name: dsh.apps.plugin, required: true }
