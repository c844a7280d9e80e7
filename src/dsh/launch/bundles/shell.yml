# Processes, the sandbox and the shell.
patch:
  - insert:
      - { id: world, name: dsh.world.here, required: true }
      - { id: same-machine, name: dsh.world.belonging }
      - { id: subprocess, name: dsh.world.subprocess.local, required: true }
      - { id: sandbox, name: dsh.safety.sandbox.service, required: true }
      - { id: shell, name: dsh.world.shell.sandboxed }
      - id: tool-bash
        name: dsh.world.shell.tool
        disabled: !expr platform == "win32"
      - id: tool-pwsh
        name: dsh.world.shell.powershell
        disabled: !expr platform != "win32"
