"""Loading WDL, bundling its imports and checking inputs against it."""
