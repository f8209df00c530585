from unflatter.cli import main

main()
