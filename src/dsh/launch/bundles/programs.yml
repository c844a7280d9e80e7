# Programs that outlast a call: terminals and language servers.
patch:
  - insert:
      - { id: terminals, name: dsh.features.terminal.service }
      - { id: terminal-tools, name: dsh.features.terminal.tools }
      - { id: lsp, name: dsh.features.lsp.tool }
