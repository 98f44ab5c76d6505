"""From the text of a WDL to its checked syntax tree."""
