# Rules, destructive commands and trust.
patch:
  - insert:
      - { id: rules, name: dsh.safety.rules.service, required: true }
      - { id: permissions-command, name: dsh.safety.rules.command }
      - { id: trust, name: dsh.safety.trust.service }
      - { id: trust-command, name: dsh.safety.trust.command }
      - { id: project-env, name: dsh.safety.trust.project_env }
      - { id: project-plugins, name: dsh.safety.trust.project_plugins }
