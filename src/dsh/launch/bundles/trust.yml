command: Review and trust a project's own configuration
extends: [base]
patch:
  - insert:
      - { id: trust-app, name: dsh.apps.trust, required: true }
