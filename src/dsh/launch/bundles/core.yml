# The log, the loop, the prompt and the tool pipeline.
patch:
  - insert:
      - { id: settings, name: dsh.core.settings.file, required: true }
      - { id: session-store, name: dsh.core.session.jsonl, required: true }
      - { id: sessions, name: dsh.core.session.service, required: true }
      - { id: agents, name: dsh.core.agent.service, required: true }
      - { id: loop, name: dsh.core.agent.loop, required: true }
      - { id: architect-loop, name: dsh.core.agent.architect, required: true, disabled: true }
      - { id: prompt, name: dsh.core.prompt.service, required: true }
      - { id: persona, name: dsh.core.prompt.persona }
      - id: tools
        name: dsh.core.tools.service
        required: true
        config:
          safeguards: [approval, credentials, rules, sandbox, secret-masking]
      - { id: tool-timeout, name: dsh.core.tools.timeout }
      - { id: approval, name: dsh.safety.approval.service, required: true }
      - { id: questions, name: dsh.core.questions.service }
      - { id: commands, name: dsh.core.commands.service }
      - { id: switches, name: dsh.core.commands.switches }
