# Models and their keys.
patch:
  - insert:
      - { id: credentials, name: dsh.safety.credentials.local, required: true }
      - { id: secret-masking, name: dsh.safety.credentials.masking, required: true }
      - { id: masking-gate, name: dsh.safety.credentials.masking_gate, required: true }
      - { id: llm, name: dsh.core.llm.service, required: true }
      - { id: llm-transport, name: dsh.core.llm.wire.transport }
      - { id: llm-messages, name: dsh.core.llm.wire.anthropic }
      - { id: llm-chat, name: dsh.core.llm.wire.chat }
      - { id: llm-responses, name: dsh.core.llm.wire.responses }
      - { id: llm-retry, name: dsh.core.llm.retry }
      - { id: llm-empty, name: dsh.core.llm.empty }
      - { id: llm-dsml, name: dsh.core.llm.dsml }
      - { id: llm-ollama, name: dsh.core.llm.ollama }
