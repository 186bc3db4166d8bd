"""RSS, Atom and JSON Feed addresses, polled over HTTP."""
