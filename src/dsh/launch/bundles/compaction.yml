# Keeping a long session inside the window.
patch:
  - insert:
      - { id: compaction, name: dsh.features.compaction.service }
