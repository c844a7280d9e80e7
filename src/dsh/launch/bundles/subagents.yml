# Delegating to other agents.
patch:
  - insert:
      - { id: subagents, name: dsh.features.subagents.service }
      - { id: subagent-tools, name: dsh.features.subagents.tools }
      - { id: claude-code, name: dsh.features.delegation.claude_code, disabled: true }
      - { id: codex, name: dsh.features.delegation.codex, disabled: true }
      - { id: acp-agent, name: dsh.features.delegation.acp, disabled: true }
