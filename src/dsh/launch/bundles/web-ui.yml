# The web app without a command: its server, and the panels in its slots.
extends: [live]
patch:
  - insert:
      - { id: web-site, name: dsh.apps.web.site, required: true }
      - { id: web-desk, name: dsh.apps.web.desk, required: true }
      - { id: web-waiting, name: dsh.apps.web.waiting }
      - { id: panel-sessions, name: dsh.apps.web.panels.sessions }
      - { id: panel-attention, name: dsh.apps.web.panels.attention }
      - { id: panel-heading, name: dsh.apps.web.panels.heading }
      - { id: panel-folders, name: dsh.apps.web.panels.folders }
      - { id: panel-conversation, name: dsh.apps.web.panels.conversation }
      - { id: panel-trajectory, name: dsh.apps.web.panels.trajectory }
      - { id: panel-todos, name: dsh.apps.web.panels.todos }
      - { id: panel-queue, name: dsh.apps.web.panels.queue }
      - { id: panel-decisions, name: dsh.apps.web.panels.decisions }
      - { id: panel-composer, name: dsh.apps.web.panels.composer }
      - { id: panel-meters, name: dsh.apps.web.panels.meters }
      - { id: panel-changes, name: dsh.apps.web.panels.changes }
      - { id: panel-files, name: dsh.apps.web.panels.files }
      - { id: panel-jobs, name: dsh.apps.web.panels.jobs }
      - { id: panel-terminal, name: dsh.apps.web.panels.terminal }
      - { id: page-general, name: dsh.apps.web.settings.general }
      - { id: page-models, name: dsh.apps.web.settings.models }
      - { id: page-mcp, name: dsh.apps.web.settings.mcp }
      - { id: page-skills, name: dsh.apps.web.settings.skills }
      - { id: page-rules, name: dsh.apps.web.settings.rules }
      - { id: page-usage, name: dsh.apps.web.settings.usage }
      - { id: page-plugins, name: dsh.apps.web.settings.plugins }
