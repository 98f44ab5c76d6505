"""The runs page: server-rendered, with nothing loaded from the network."""
