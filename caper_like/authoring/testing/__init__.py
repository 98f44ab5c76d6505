"""`launcher test`: tests in Sprocket's YAML format, each case of which is an ordinary run.

`suite` reads the files of tests, and checks them against their WDLs before anything runs. `runner` gives the cases to
one Host, as a batch would. Their `workspace` turns off reuse, retries and notifications.
"""
