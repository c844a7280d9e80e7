from dsh.launch.cli import main

main()
