# Delegating to other agents.
patch:
  - insert:
      - { id: subagents, name: dsh.features.subagents.service }
      - { id: subagent-tools, name: dsh.features.subagents.tools }
