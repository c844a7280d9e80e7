# Titles, search and export of sessions.
patch:
  - insert:
      - { id: library, name: dsh.features.library.service }
