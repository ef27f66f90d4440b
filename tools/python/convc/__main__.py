from convc._tool import main

main()
