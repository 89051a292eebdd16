from everyprobe.cli.app import main

main()
