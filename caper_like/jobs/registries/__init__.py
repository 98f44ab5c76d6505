"""Asking a registry which image a tag means, for services that pull images themselves."""
