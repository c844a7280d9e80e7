# Files, search and instructions.
patch:
  - insert:
      - { id: fs, name: dsh.world.fs.local, required: true }
