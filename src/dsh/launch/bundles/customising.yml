# What users and projects add without writing a plugin: skills, nested instructions, @path and hooks.
patch:
  - insert:
      - { id: skills, name: dsh.features.skills.service }
      - { id: nested-instructions, name: dsh.features.instructions.nested }
      - { id: mentions, name: dsh.features.mentions.service }
      - { id: hooks, name: dsh.features.hooks.service }
