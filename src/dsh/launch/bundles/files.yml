# Files, search and instructions.
patch:
  - insert:
      - { id: fs, name: dsh.world.fs.local, required: true }
      - { id: read, name: dsh.world.fs.read }
      - { id: write-and-edit, name: dsh.world.fs.change }
      - { id: read-before-edit, name: dsh.world.fs.read_first }
      - { id: file-search, name: dsh.world.search.programs }
      - { id: glob-and-grep, name: dsh.world.search.tools }
      - { id: spill, name: dsh.features.spill }
      - { id: instructions, name: dsh.features.instructions.fact }
