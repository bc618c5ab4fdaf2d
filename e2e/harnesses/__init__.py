"""As a package, this has pytest put e2e on the path, so that it can share the launcher of e2e/integrations."""
