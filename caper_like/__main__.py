from caper_like.cli.main import main

main()
