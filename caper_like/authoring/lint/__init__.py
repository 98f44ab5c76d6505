"""`lint`: what is likely to be a mistake, in any file of WDL.

It adds the rules that `run` does without to those of `checks`, and reads each file once.
"""
