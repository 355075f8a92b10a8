from stepwatch_server.cli import main

main()
