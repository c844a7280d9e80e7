flag: work on another machine, over SSH, as in user@host:/path
patch:
  - { id: world, disabled: true }
  - { id: fs, disabled: true }
  - { id: subprocess, disabled: true }
  # Landlock binds a thread of ours, and so only what starts here.
  - { id: shell, config: { backends: [bubblewrap, seatbelt] } }
  # Whatever this machine is, that one has bash.
  - { id: tool-bash, disabled: false }
  - { id: tool-pwsh, disabled: true }
  - insert:
      - { id: ssh, name: dsh.world.ssh.provider, required: true }
